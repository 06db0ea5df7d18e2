-- Batches' counts of jobs by state. Changes are summed, and written when the script ends.
local batches = {}
local changes = {}

function batches.count(name, state, change)
    local counts = changes[name] or {}
    counts[state] = (counts[state] or 0) + change
    changes[name] = counts
end

function batches.flush()
    for name, counts in pairs(changes) do
        local key, index = keys.batch(name), keys.batch_index(name)
        for state, change in pairs(counts) do
            redis.call('HINCRBY', key, state, change)
        end
        local open = redis.call('HMGET', key, 'queued', 'running')
        if (open[1] or 0) + (open[2] or 0) == 0 then
            redis.call('PEXPIRE', key, args.retention_ms)
            redis.call('PEXPIRE', index, args.retention_ms)
            notices.tell_dispatchers('batch ' .. name)
        elseif redis.call('PERSIST', key) == 1 then
            redis.call('PERSIST', index)
        end
    end
end

return batches
