#!lua
-- Stores the part of a running job's log that is not yet in the object store. The key holds where
-- that part starts, as 16 digits, and then its bytes.
-- ARGV: project, id, token, the log, where the part starts, where these bytes start, the bytes.
-- Reply: 1, or 0 if these bytes do not follow what is stored: then send the whole part.
local name, token, log = args.name(), args.text(), args.text()
local start, offset, bytes = args.number(), args.number(), args.text()
local record = records.fenced(name, token)
if not record then
    return 1
end

local key, header = keys.log(name, log), string.format('%016d', start)
if offset == start then
    attempts.note_log(record, log)
    redis.call('SET', key, header .. bytes)
elseif redis.call('GETRANGE', key, 0, #header - 1) == header
    and redis.call('STRLEN', key) == #header + offset - start then
    redis.call('APPEND', key, bytes)
else
    return 0
end
notices.tell_dispatchers('log ' .. name)
return 1
