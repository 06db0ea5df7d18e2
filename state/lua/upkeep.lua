#!lua flags=allow-oom
-- Announces a worker, and does a bounded share of the fleet's housework. Safe to run anywhere.
-- ARGV: project, the worker's size, the digest of the base template.
local SIZE_MEMORY_MS = 24 * 60 * 60 * 1000
local SHARE = 200

local project, size, base = args.text(), args.size(), args.text()

local function announce()
    redis.call('HSETNX', keys.templates, 'base', base)
    redis.call('ZADD', keys.sizes, args.now_ms, sizes.format(size))
    redis.call('ZREMRANGEBYSCORE', keys.sizes, 0, args.now_ms - SIZE_MEMORY_MS)
end

local function expire_leases()
    local names = redis.call('ZRANGE', keys.leases, 0, args.now_ms, 'BYSCORE', 'LIMIT', 0, SHARE)
    for _, name in ipairs(names) do
        queue.lose(records.load(name), 'its lease ran out')
    end
end

-- The last worker that was large enough for these has been gone for a day.
local function fail_misfits()
    local budget = SHARE
    for _, line in ipairs(redis.call('ZRANGE', keys.lines, 0, 7)) do
        local field, cause = sizes.misfit(sizes.parse(line))
        local more = field
        while more and budget > 0 do
            local record
            record, more = queue.pop(line)
            records.finish(record, 'invalid', -1, records.ending(field .. ': ' .. cause))
            budget = budget - 1
        end
    end
end

-- Looks at one entry, and at more only while all have expired.
local function trim_index()
    local key, count = keys.index(project), 1
    while count <= 4 * SHARE do
        local entries = redis.call('XRANGE', key, '-', '+', 'COUNT', count)
        for _, entry in ipairs(entries) do
            if records.listed(project, entry) then
                return redis.call('XTRIM', key, 'MINID', entry[1])
            end
        end
        redis.call('XTRIM', key, 'MAXLEN', redis.call('XLEN', key) - #entries)
        count = count * 4
    end
end

announce()
expire_leases()
fail_misfits()
trim_index()
