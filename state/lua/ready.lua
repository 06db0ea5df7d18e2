#!lua flags=no-writes
-- Reply: {how many sizes of worker are known, INFO's section on memory}.
return {#sizes.of_workers(), redis.call('INFO', 'memory')}
