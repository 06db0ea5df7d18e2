#!lua flags=allow-oom
-- ARGV: the ms until the next turn.
-- Reply: 1 if the caller should sweep now.
return redis.call('SET', keys.sweep, 1, 'NX', 'PX', args.number()) and 1 or 0
