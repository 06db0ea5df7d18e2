-- Counts of jobs, in batches, queues and projects. Changes are summed, and written at the end.
local tallies = {}

local function count(changes, name, what, change)
    local counts = changes[name] or {}
    counts[what] = (counts[what] or 0) + change
    changes[name] = counts
end

function tallies.count_in_batch(name, state, change)
    count(memo.batch_tallies, name, state, change)
end

local function move(changes, name, from, to, number)
    if from then
        count(changes, name, from, -number)
    end
    if to then
        count(changes, name, to, number)
    end
end

-- `from` and `to` are "waiting", "delayed", "running" or "flowing"; or nil, which is not counted.
function tallies.move_in_queue(project, queue, from, to, number)
    if from ~= to then
        move(memo.project_tallies, project, from, to, number)
        move(memo.queue_tallies, project .. ':' .. queue, from, to, number)
    end
end

-- A project's counts before this script, and its quotas, which are 0 if it has none.
function tallies.of_project(project)
    local stored = redis.call('HMGET', keys.counts(project), 'waiting', 'delayed', 'running',
        'most_waiting', 'most_running')
    return {
        waiting = (stored[1] or 0) + (stored[2] or 0), running = tonumber(stored[3] or 0),
        most_waiting = tonumber(stored[4] or 0), most_running = tonumber(stored[5] or 0),
    }
end

function tallies.unfinished(project)
    local counts = tallies.of_project(project)
    return counts.waiting + counts.running
        + (redis.call('HGET', keys.counts(project), 'flowing') or 0)
end

local function write(key, counts)
    for what, change in pairs(counts) do
        if change ~= 0 then
            redis.call('HINCRBY', key, what, change)
        end
    end
end

function tallies.flush()
    for project, counts in pairs(memo.project_tallies) do
        write(keys.counts(project), counts)
    end
    for name, counts in pairs(memo.queue_tallies) do
        write(keys.counts(name), counts)
    end
    for name, counts in pairs(memo.batch_tallies) do
        local key, index = keys.batch(name), keys.batch_index(name)
        write(key, counts)
        local open = redis.call('HMGET', key, 'queued', 'running')
        if (open[1] or 0) + (open[2] or 0) <= 0 then
            redis.call('PEXPIRE', key, args.retention_ms)
            redis.call('PEXPIRE', index, args.retention_ms)
            notices.tell_dispatchers('batch ' .. name)
        elseif redis.call('PERSIST', key) == 1 then
            redis.call('PERSIST', index)
        end
    end
end

return tallies
