#!lua flags=no-writes
-- Reply: the id of the fleet that this Redis belongs to, or "".
return redis.call('GET', keys.fleet) or ''
