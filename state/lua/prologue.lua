-- Precedes every script that must not take an empty or a strange Redis for the fleet's own.
local owner = redis.call('GET', keys.fleet)
if (owner or 'none') ~= args.fleet and (args.fleet ~= '' or not owner) then
    return redis.error_reply('NOFLEET no worker has joined it yet, or it was emptied or replaced; '
        .. 'if so, run `mayfly recover`')
end
