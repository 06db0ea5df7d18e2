#!lua flags=no-writes
-- ARGV: project.
-- Reply: {for each queue {name, 1 if paused, waiting, delayed, running, age in ms or -1}, what each
--        worker says of itself}.
local MAX_LINES = 1024

local project = args.text()

local oldest_ms = {}
for _, priority in ipairs(places.PRIORITIES) do
    local lines = redis.call('ZRANGE', places.lines(project, priority), 0, MAX_LINES - 1)
    for _, line in ipairs(lines) do
        local queue = places.parse(line).queue
        local first = redis.call('ZRANGE', keys.line(line), 0, 0, 'WITHSCORES')
        local due_ms = math.floor(first[2] / 1000)
        oldest_ms[queue] = math.max(oldest_ms[queue] or 0, args.now_ms - due_ms)
    end
end

local names, queues = redis.call('SMEMBERS', keys.queues(project)), {}
table.sort(names)
for position, name in ipairs(names) do
    local queue = project .. ':' .. name
    local counts = redis.call('HMGET', keys.counts(queue), 'waiting', 'delayed', 'running')
    queues[position] = {
        name, redis.call('SISMEMBER', keys.paused, queue), tonumber(counts[1] or 0),
        tonumber(counts[2] or 0), tonumber(counts[3] or 0), oldest_ms[queue] or -1,
    }
end

local workers, since_ms = {}, args.now_ms - keys.WORKER_MEMORY_MS
local heard = redis.call('ZRANGE', keys.workers_seen, since_ms, '+inf', 'BYSCORE')
table.sort(heard)
for position, worker in ipairs(heard) do
    workers[position] = redis.call('HGET', keys.workers, worker)
end
return {queues, workers}
