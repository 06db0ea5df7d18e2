#!lua flags=allow-oom
-- Reads a project's events, and has them kept for another hour.
-- ARGV: project, the id to read on from ("" for the present), the last id to read ("+" for all).
-- Reply: {the id reached, 1 if events were missed, 1 if there are more, {{id, event}, ...}}.
local KEEP_MS = 60 * 60 * 1000
local MAX_EVENTS, MAX_BYTES = 200, 128 * 1024

local project, after, last = args.text(), args.text(), args.text()
local stream, window = keys.events(project), keys.event_window(project)

local floor = redis.call('HGET', window, 'floor')
if not floor then
    floor = redis.call('XADD', stream, 'MAXLEN', 0, '*', 'e', '')
    redis.call('HSET', window, 'floor', floor, 'mark', floor)
end
redis.call('PEXPIREAT', stream, args.now_ms + KEEP_MS)
redis.call('PEXPIREAT', window, args.now_ms + KEEP_MS)

local function is_before(one, other)
    local ms, serial = one:match('^(%d+)-(%d+)$')
    local other_ms, other_serial = other:match('^(%d+)-(%d+)$')
    return ms - other_ms < 0 or ms - other_ms == 0 and serial - other_serial < 0
end

local top = redis.call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1]
local newest = top and top[1] or floor
if after == '' or is_before(newest, after) then
    -- An id from the future is of an event that Redis has lost.
    return {newest, after == '' and 0 or 1, 0, {}}
end

local has_gap = is_before(after, floor)
after = has_gap and floor or after
local found, bytes = {}, 0
for i, entry in ipairs(redis.call('XRANGE', stream, '(' .. after, last, 'COUNT', MAX_EVENTS)) do
    found[i], after = {entry[1], events.unfold(project, entry[2][2])}, entry[1]
    bytes = bytes + #entry[2][2]
    if i == MAX_EVENTS or bytes > MAX_BYTES then
        return {after, has_gap and 1 or 0, 1, found}
    end
end
return {last ~= '+' and is_before(after, last) and last or after, has_gap and 1 or 0, 0, found}
