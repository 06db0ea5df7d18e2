#!lua flags=no-writes
-- Reads an attempt, and what Redis has of one of its logs.
-- ARGV: project, id, the log, the first byte wanted, the attempt or 0 for the latest, whether the
--       reader will wait, a lane to look for in the job's document or "".
-- Reply: {the attempt's number, its view or else the job's, 1 if it is the attempt's, where the
--        part in Redis starts or -1, its bytes from the first wanted, 1 if that lane is not
--        there}, or {} for no such job.
local record, log = records.visible(args.name()), args.text()
local offset, number, will_wait = args.number(), args.number(), args.flag()
local lane = args.text()
if not record then
    return {}
end

local function lacks_lane()
    local stored = redis.call('GET', keys.document(record.name))
    return stored and not (cmsgpack.unpack(cmsgpack.unpack(stored)[2]).lanes or {})[lane]
end

if number == 0 then
    number = record.attempt + (will_wait and records.state(record) == 'queued' and 1 or 0)
end
local view = attempts.view(record, number)
local start, bytes = attempts.live_log(record, number, log, offset)
return {number, view or records.view(record), view and 1 or 0, start or -1, bytes or '',
    lane ~= '' and lacks_lane() and 1 or 0}
