-- Events wait here until Kafka has them. With no Kafka there are none.
local outbox = {}

local MAX_BYTES = 64 * 1024 * 1024

-- `kind` is "finished" or "rejected".
function outbox.add(project, kind, details)
    if args.has_events then
        local entry = cmsgpack.pack({project, kind, details})
        redis.call('XADD', keys.outbox, '*', 'e', entry)
        memo.outbox.bytes = (memo.outbox.bytes or 0) + #entry
    end
end

function outbox.flush()
    if memo.outbox.bytes then
        redis.call('INCRBY', keys.outbox_bytes, memo.outbox.bytes)
        notices.tell_dispatchers('outbox')
    end
end

-- A full outbox stops admission, and so only takes the events of jobs that are already in.
function outbox.is_full()
    return tonumber(redis.call('GET', keys.outbox_bytes) or 0) > MAX_BYTES
end

return outbox
