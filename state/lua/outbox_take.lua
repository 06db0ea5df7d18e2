#!lua flags=allow-oom
-- Drops the events that Kafka has taken, and hands out the next. One dispatcher at a time is
-- served, so that an event is repeated only after a failure.
-- ARGV: dispatcher, the receipt and the bytes of its last share ("" and 0 if there is none).
-- Reply: {receipt, bytes, events}, or {}. An event is {project, "rejected", details} or
--        {project, "finished", the job's view, what restore.lua takes, a pipeline's steps, trace}.
local MAX_EVENTS, MAX_BYTES = 256, 4 * 1024 * 1024
local HOLD_MS = 3000
local MAX_RECORD_BYTES = 768 * 1024

local dispatcher, receipt, sent_bytes = args.text(), args.text(), args.number()

if receipt ~= '' and redis.call('XTRIM', keys.outbox, 'MINID', receipt) > 0 then
    redis.call('DECRBY', keys.outbox_bytes, sent_bytes)
end

local holder = redis.call('GET', keys.outbox_holder)
if holder and holder ~= dispatcher then
    return {}
end

local entries = redis.call('XRANGE', keys.outbox, '-', '+', 'COUNT', MAX_EVENTS)
if #entries == 0 then
    redis.call('DEL', keys.outbox_holder, keys.outbox_bytes)
    return {}
end
redis.call('SET', keys.outbox_holder, dispatcher, 'PX', HOLD_MS)

local function unfold(project, kind, details)
    if kind ~= 'finished' then
        return {project, kind, details}
    end
    local id, packed, ending = unpack(details)
    local record = records.unpack(project .. ':' .. id, packed)
    local view = records.view(record, ending)
    if #ending[1] > MAX_RECORD_BYTES then
        ending = attempts.plain_ending('its list of outputs was lost with Redis')
    end
    return {project, kind, view, cmsgpack.pack(id, packed, ending), record.steps, record.trace}
end

local events, bytes, last = {}, 0, nil
for _, entry in ipairs(entries) do
    if bytes < MAX_BYTES then
        table.insert(events, unfold(unpack(cmsgpack.unpack(entry[2][2]))))
        bytes, last = bytes + #entry[2][2], entry[1]
    end
end
local time, sequence = last:match('^(%d+)-(%d+)$')
return {time .. '-' .. sequence + 1, bytes, events}
