-- Counts of jobs, in batches and in queues. Changes are summed, and written when the script ends.
local tallies = {}
local of_batches, of_queues = {}, {}

local function count(changes, name, what, change)
    local counts = changes[name] or {}
    counts[what] = (counts[what] or 0) + change
    changes[name] = counts
end

function tallies.count_in_batch(name, state, change)
    count(of_batches, name, state, change)
end

-- `kind` is "waiting", "delayed" or "running"; or nil, which counts nothing.
function tallies.count_in_queue(name, kind, change)
    if kind then
        count(of_queues, name, kind, change)
    end
end

local function write(key, counts)
    for what, change in pairs(counts) do
        if change ~= 0 then
            redis.call('HINCRBY', key, what, change)
        end
    end
end

function tallies.flush()
    for name, counts in pairs(of_queues) do
        write(keys.counts(name), counts)
    end
    for name, counts in pairs(of_batches) do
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
