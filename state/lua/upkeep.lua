#!lua flags=allow-oom
-- Announces a worker, and does a bounded share of the fleet's housework. Safe to run anywhere.
-- ARGV: worker, what it says of itself ("" as it leaves), its size, the base template's digest
--       ("" if its sandboxes are hosted).
-- Reply: {this run of Redis, 1 if there is more to do}.
local SIZE_MEMORY_MS = 24 * 60 * 60 * 1000
local SHARE = 200

local worker, report = args.text(), args.text()
local size, base = args.size(), args.text()

local function announce()
    if base ~= '' then
        redis.call('SETNX', keys.base, base)
    end
    redis.call('ZADD', keys.sizes, args.now_ms, sizes.format(size))
    redis.call('ZREMRANGEBYSCORE', keys.sizes, 0, args.now_ms - SIZE_MEMORY_MS)
    redis.call('HSET', keys.workers, worker, report)
    redis.call('ZADD', keys.workers_seen, report ~= '' and args.now_ms or 0, worker)
    local silent = args.now_ms - keys.WORKER_MEMORY_MS
    for _, gone in ipairs(redis.call('ZRANGE', keys.workers_seen, 0, silent, 'BYSCORE')) do
        redis.call('ZREM', keys.workers_seen, gone)
        redis.call('HDEL', keys.workers, gone)
    end
end

local function expire_leases()
    local names = redis.call('ZRANGE', keys.leases, 0, args.now_ms, 'BYSCORE', 'LIMIT', 0, SHARE)
    for _, name in ipairs(names) do
        jobs.lose(records.load(name), 'its lease ran out', true)
    end
    return #names == SHARE
end

-- The last worker that was large enough for these has been gone for a day.
local function fail_misfits(lines)
    local flat = places.some(lines, 16)
    for position = 1, #flat, 2 do
        local line = flat[position]
        local field, cause = sizes.misfit(sizes.parse(line))
        if field then
            for _, name in ipairs(redis.call('ZRANGE', keys.line(line), 0, SHARE - 1)) do
                jobs.fail(records.load(name), 'invalid', field .. ': ' .. cause)
            end
            return
        end
    end
end

-- Those of up to `most` positions whose jobs have gone, and the last that was looked at. That is
-- nil at the end, and at a job within its retention, since every later one is as young.
local function find_weeds(index, from, most)
    local positions, weeds = listing.positions_from(index, from, most), {}
    for _, position in ipairs(positions) do
        local record = records.listed(index, position)
        if not record then
            table.insert(weeds, position)
        elseif record.created_ms > args.now_ms - args.retention_ms then
            return weeds, nil, #positions
        end
    end
    return weeds, positions[#positions], #positions
end

-- Goes round the entries that are old enough for their jobs to have expired. A round starts with
-- a look at one, which is all that most indexes need.
local function weed_index()
    local index = redis.call('GETDEL', keys.weeding) or redis.call('SRANDMEMBER', keys.indexes)
    local cursor = keys.index_cursor(index)
    local from = tonumber(redis.call('GETDEL', cursor))
    listing.flush()
    local weeds, last, seen = find_weeds(index, from or 0, from and SHARE or 1)
    if weeds[1] then
        listing.remove(index, weeds)
    end
    if last then
        redis.call('SET', cursor, last + 1)
    end
    return last and #weeds > seen / 2 and redis.call('SET', keys.weeding, index)
end

local run = server.run()
announce()
if server.settling_ms() > 0 then
    return {run, 0}
end
local project = redis.call('ZRANDMEMBER', keys.ready)
for _, priority in ipairs(project and places.PRIORITIES or {}) do
    fail_misfits(places.lines(project, priority))
end
local leases, timers, index = expire_leases(), jobs.run_timers(SHARE) == 0, weed_index()
return {run, (leases or timers or index) and 1 or 0}
