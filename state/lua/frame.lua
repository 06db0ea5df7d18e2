-- What comes before and after every script.
local frame = {}

local function is_own_redis()
    local owner = redis.call('GET', keys.fleet)
    return (owner or 'none') == args.fleet or args.fleet == '' and owner
end

-- No other script may take an empty or a strange Redis for the fleet's own.
local TAKES_ANY_REDIS = {found = true, owner = true, probe = true}

local function perform(script)
    local reply = script()
    if memo.news[1] then
        flows.run()
    end
    return reply
end

local function as_it_is(fault)
    return fault
end

function frame.run(name, script, words)
    for key in pairs(memo) do
        memo[key] = nil
    end
    args.begin(words)
    if not TAKES_ANY_REDIS[name] and not is_own_redis() then
        return redis.error_reply('NOFLEET no worker has joined it yet, or it was emptied or '
            .. 'replaced; if so, run `mayfly recover`')
    end
    -- Nothing is rolled back, so what a script did before it failed has to be written whole.
    local has_passed, reply = xpcall(function()
        return perform(script)
    end, as_it_is)
    sets.flush()
    places.flush()
    outbox.flush()
    listing.flush()
    stats.flush()
    tallies.flush()
    notices.flush()
    if not has_passed then
        error(reply, 0)
    end
    return reply
end

return frame
