#!lua
-- Keeps the records of a live sandbox's latest commands, for as long as its own: see lives.lua.
-- ARGV: the sandbox, how many to keep, and then for each command its id and its record as JSON.
local sandbox, most = args.text(), args.number()
local key = keys.live_commands(sandbox)
while args.remain() do
    local id = args.text()
    redis.call('ZREMRANGEBYSCORE', key, id, id)
    redis.call('ZADD', key, id, args.text())
end
redis.call('ZREMRANGEBYRANK', key, 0, -most - 1)

local left_ms = redis.call('PTTL', keys.live(sandbox))
if left_ms == -1 then
    redis.call('PERSIST', key)
else
    redis.call('PEXPIRE', key, left_ms >= 0 and left_ms or args.retention_ms)
end
return 1
