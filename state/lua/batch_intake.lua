#!lua flags=allow-oom
-- Says whether more jobs will join a batch, and keeps or drops its bookmark.
-- ARGV: project, id, intake, source, sample. With no source, the bookmark is dropped.
local CLOSED, OPEN, STOPPED = 0, 1, 2
local MAX_BOOKMARKS = 256

local project, id = args.text(), args.text()
local intake, source, sample = args.number(), args.text(), args.text()
local name = project .. ':' .. id
local key = keys.batch(name)

if intake ~= OPEN and redis.call('EXISTS', key) == 0 then
    return
end
local was = tonumber(redis.call('HGET', key, 'intake') or CLOSED)
if intake == OPEN or was == OPEN then
    redis.call('HSET', key, 'intake', intake)
    was = intake
end
-- This has the batch's expiry settled, and those who wait for it told.
tallies.count_in_batch(name, 'queued', 0)

if source == '' or was == STOPPED then
    redis.call('DEL', keys.bookmark(name))
else
    local bookmarks = keys.bookmarks(project .. ':' .. source)
    for _, other in ipairs(redis.call('ZRANGE', bookmarks, 0, -1)) do
        if redis.call('EXISTS', keys.bookmark(project .. ':' .. other)) == 0 then
            redis.call('ZREM', bookmarks, other)
        end
    end
    redis.call('SET', keys.bookmark(name), sample, 'PX', args.retention_ms)
    redis.call('ZADD', bookmarks, args.now_ms, id)
    redis.call('ZREMRANGEBYRANK', bookmarks, 0, -MAX_BOOKMARKS - 1)
    redis.call('PEXPIRE', bookmarks, args.retention_ms)
end
