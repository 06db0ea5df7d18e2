#!lua flags=allow-oom
-- Remembers for a while which copy of a small blob to read, which saves its jobs a listing.
-- ARGV: project, digest, the copy's name.
local KEEP_MS = 60 * 60 * 1000

local name, copy = args.name(), args.text()
if not server.is_full() then
    redis.call('SET', keys.blob(name), copy, 'PX', math.min(KEEP_MS, args.retention_ms))
end
