#!lua flags=no-writes
-- Reply: {how many sizes of worker are known, some of INFO, the id of the fleet or ""}.
return {
    #sizes.of_workers(),
    redis.call('INFO', 'memory') .. redis.call('INFO', 'persistence'),
    redis.call('GET', keys.fleet) or '',
}
