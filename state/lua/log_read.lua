#!lua flags=no-writes
-- Reads a job, and what log_append.lua stored of one of its logs.
-- ARGV: project, id, stream, the first byte wanted.
-- Reply: {the job's view, where the stored part starts, its bytes from the first wanted}, or {}.
local HEADER_BYTES = 16

local record, stream, offset = records.load(args.name()), args.text(), args.number()
if not record or record.stage == 'reserved' then
    return {}
end

local key = keys[stream](record.name)
local start = tonumber(redis.call('GETRANGE', key, 0, HEADER_BYTES - 1)) or 0
local bytes = offset >= start and redis.call('GETRANGE', key, HEADER_BYTES + offset - start, -1)
return {records.full_view(record), start, bytes or ''}
