#!lua flags=no-writes
-- ARGV: a live sandbox, and a command's id or 0 for all.
-- Reply: their records as JSON, by id.
local key, id = keys.live_commands(args.text()), args.text()
return redis.call('ZRANGE', key, id, id == '0' and '+inf' or id, 'BYSCORE')
