#!lua flags=no-writes
-- ARGV: project, id.
-- Reply: {state, count, ...}, or {}.
local reply = redis.call('HGETALL', keys.batch(args.name()))
for position = 2, #reply, 2 do
    reply[position] = tonumber(reply[position])
end
return reply
