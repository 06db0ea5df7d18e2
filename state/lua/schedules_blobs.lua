#!lua flags=allow-oom
-- ARGV: project, a time by which every job had ended that was sent before it, a cursor.
-- Reply: that of ZSCAN, for "DIGEST NAME" of the blobs that schedules or their jobs may need.
local key = keys.schedule_blobs(args.text())

redis.call('ZREMRANGEBYSCORE', key, 0, args.text())
return redis.call('ZSCAN', key, args.text(), 'COUNT', 1000)
