-- Precedes every script that must not take an empty or a strange Redis for the fleet's own.
local owner = redis.call('GET', keys.fleet)
if not owner or (args.fleet ~= '' and owner ~= args.fleet) then
    return redis.error_reply('NOFLEET no worker has joined it yet, or it was emptied or replaced; '
        .. 'if so, run `mayfly recover`')
end
