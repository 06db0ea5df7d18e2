#!lua
-- Puts finished jobs back into a Redis that was emptied. Of two for one id, the later stays.
-- ARGV: project, what outbox_take.lua gave for each.
local project = args.text()

local function restore(record, ending, earlier)
    local stage, batches = record.stage, record.batches
    for _, batch in ipairs(earlier and earlier.batches or {}) do
        tallies.count_in_batch(project .. ':' .. batch, earlier.stage, -1)
    end
    record.stage, record.batches = 'reserved', {}
    record.awaits_message, record.is_unsent = false, false
    records.move(record, stage)
    for _, batch in ipairs(batches) do
        records.join(record, batch)
    end
    places.open_queue(project, record.queue)
    records.save(record)
    redis.call('SET', keys.outcome(record.name), cmsgpack.pack(ending))
    -- From now, since it has to be here when its message is read again.
    records.keep(record.name, args.now_ms)
end

while args.remain() do
    local id, packed, ending = cmsgpack.unpack(args.text())
    local record = records.unpack(project .. ':' .. id, packed)
    local earlier = records.load(record.name)
    if not earlier or earlier.finished_ms < record.finished_ms then
        restore(record, ending, earlier)
        schedules.recall(record)
    end
end
