#!lua flags=allow-oom
-- Renews the lease under which a worker holds all its live sandboxes, and does a bounded share of
-- their housework.
-- ARGV: worker, address, secret, size, 1 if it takes more, lease in ms or 0 as it leaves, how long
--       a paused one is kept, then each id that it holds.
-- Reply: {those ids that Redis does not have as this worker's, {project, id} for each sandbox whose
--        entry is to be deleted from the catalog, 1 if there is more to do}.
local SHARE = 100
local REMOVALS = 16
local REMOVAL_RETRY_MS = 60000

local worker = args.text()
local host = {address = args.text(), secret = args.text(), size = args.size()}
host.is_open = args.flag()
local lease_ms, kept_ms = args.number(), args.number()

local function compare()
    local unclaimed, strays = {}, {}
    for _, id in ipairs(redis.call('SMEMBERS', keys.held_lives(worker))) do
        unclaimed[id] = true
    end
    while args.remain() do
        local id = args.text()
        if not unclaimed[id] then
            table.insert(strays, id)
        end
        unclaimed[id] = nil
    end
    for id in pairs(unclaimed) do
        local record = lives.load(id, '')
        -- The order to start it may be on its way.
        local placed_ms = tonumber(redis.call('ZSCORE', keys.lives_placed, id)) or 0
        if record.holder and (record.state ~= 'starting' or placed_ms < args.now_ms - lease_ms) then
            lives.lose(record)
        end
    end
    return strays
end

local function bury_a_worker()
    local gone = redis.call('ZRANGE', keys.live_leases, 0, args.now_ms, 'BYSCORE', 'LIMIT', 0, 1)[1]
    if not gone or not lives.has_lapsed(gone) then
        return false
    end
    for _, id in ipairs(redis.call('SRANDMEMBER', keys.held_lives(gone), SHARE)) do
        lives.load(id, '')
    end
    if redis.call('EXISTS', keys.held_lives(gone)) == 0 then
        redis.call('ZREM', keys.live_leases, gone)
        redis.call('HDEL', keys.live_hosts, gone)
    end
    return true
end

local function take_removals()
    local removals, before_ms = {}, math.max(args.now_ms - kept_ms, 0)
    local due = redis.call('ZRANGE', keys.lives_due, 0, before_ms, 'BYSCORE', 'LIMIT', 0, REMOVALS)
    for _, name in ipairs(due) do
        local project, id = name:match('^(.*):(.*)$')
        local record = lives.load(id, project)
        if record and record.state ~= 'ended' then
            lives.stop(record, 'ended', 'expired', 'it was not resumed within paused_retention')
        end
        if catalog.has('sandbox:' .. project, id) then
            redis.call('ZADD', keys.lives_due, before_ms + REMOVAL_RETRY_MS, name)
            table.insert(removals, {project, id})
        else
            redis.call('ZREM', keys.lives_due, name)
        end
    end
    return removals
end

redis.call('HSET', keys.live_hosts, worker, cmsgpack.pack(host))
redis.call('ZADD', keys.live_leases, args.now_ms + lease_ms, worker)
local strays, removals = compare(), lease_ms > 0 and take_removals() or {}
return {strays, removals, (bury_a_worker() or #removals == REMOVALS) and 1 or 0}
