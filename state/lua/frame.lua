-- What comes before and after every script.
local frame = {}

local function is_own_redis()
    local owner = redis.call('GET', keys.fleet)
    return (owner or 'none') == args.fleet or args.fleet == '' and owner
end

-- No other script may take an empty or a strange Redis for the fleet's own.
local TAKES_ANY_REDIS = {found = true, owner = true, probe = true}

function frame.run(name, script, words)
    for key in pairs(memo) do
        memo[key] = nil
    end
    args.begin(words)
    if not TAKES_ANY_REDIS[name] and not is_own_redis() then
        return redis.error_reply('NOFLEET no worker has joined it yet, or it was emptied or '
            .. 'replaced; if so, run `mayfly recover`')
    end
    local reply = script()
    if memo.news[1] then
        flows.run()
    end
    sets.flush()
    places.flush()
    outbox.flush()
    listing.flush()
    stats.flush()
    tallies.flush()
    notices.flush()
    return reply
end

return frame
