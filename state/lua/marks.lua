#!lua flags=no-writes
-- Reply: {now, when the oldest event in the outbox was added, when the oldest unfinished job that
--        came without Kafka was sent or live sandbox was placed, for each partition {topic,
--        number, first offset in use}}.
local function lowest_open(partition, otherwise)
    local first = redis.call('ZRANGE', keys.open(partition), 0, 0, 'WITHSCORES')
    return math.min(tonumber(first[2]) or otherwise, otherwise)
end

local flat, partitions = redis.call('HGETALL', keys.offsets), {}
for position = 1, #flat, 2 do
    local topic, number = flat[position]:match('^(.*):(%d+)$')
    local offset = lowest_open(flat[position], tonumber(flat[position + 1]:match('^%d+')))
    table.insert(partitions, {topic, tonumber(number), offset})
end

local event = redis.call('XRANGE', keys.outbox, '-', '+', 'COUNT', 1)[1]
local event_ms = event and tonumber(event[1]:match('^%d+')) or args.now_ms
local sandbox_ms = tonumber(redis.call('ZRANGE', keys.lives_placed, 0, 0, 'WITHSCORES')[2])
return {args.now_ms, event_ms, lowest_open(':0', sandbox_ms or args.now_ms), partitions}
