#!lua flags=allow-oom
-- Gives a new or a paused sandbox to a worker, which has yet to agree.
-- ARGV: project, id, its order or "" to resume it, a key that makes a repeat harmless or "",
--       template, its secrets with spaces between them, size, the generation that was placed before
--       or 0, then each worker that has refused it.
-- Reply: {"ok", record, 1 if it was placed, 1 if it is too soon to tell}, {error's kind, message},
--        or that of catalog.stale_reply().
local MOST_OPEN = 100000
local SAMPLE, MOST_REFUSALS, MOST_WORKERS = 16, 64, 1000
local FRESH_MS = 3000
local ONCE_MS = 60 * 60 * 1000

local project, id, order, once = args.text(), args.text(), args.text(), args.text()
local needs = {template = args.text(), secrets = args.text()}
local size, placed, refused, refusals = args.size(), args.number(), {}, 0
while args.remain() do
    refused[args.text()], refusals = true, refusals + 1
end

-- Of a few workers that it fits, the one with the fewest; a silent one only as a last resort.
local function choose()
    local best, least, seen = nil, math.huge, {}
    for _, worker in ipairs(redis.call('ZRANDMEMBER', keys.live_leases, MOST_WORKERS)) do
        local host = lives.host(worker)
        if host.is_open and not lives.has_lapsed(worker) then
            local seen_ms = tonumber(redis.call('ZSCORE', keys.workers_seen, worker)) or 0
            local load = redis.call('SCARD', keys.held_lives(worker))
                + (seen_ms < args.now_ms - FRESH_MS and MOST_OPEN or 0)
            table.insert(seen, host.size)
            if sizes.fits(size, host.size) and not refused[worker] and load < least then
                best, least = worker, load
            end
        end
        if best and #seen >= SAMPLE then
            break
        end
    end
    return refusals < MOST_REFUSALS and best or nil, seen
end

local function check_quota()
    local most = tonumber(redis.call('HGET', keys.counts(project), 'most_sandboxes')) or 0
    if most > 0 and redis.call('SCARD', keys.active_lives(project)) >= most then
        return {'over_quota', 'the project runs ' .. most .. ' sandboxes, which is its quota'}
    end
end

local function check_new()
    local field, lack = catalog.lack(project, needs)
    if field then
        return {'invalid', field .. ': ' .. lack}
    elseif sizes.is_hosted(size) then
        return {'invalid', 'runtime: e2b runs jobs, and has no live sandboxes'}
    elseif not catalog.template(project, needs.template) then
        return {'unavailable', 'no worker has joined the fleet yet'}
    elseif redis.call('ZCARD', keys.lives(project)) >= MOST_OPEN then
        return {'over_quota', 'the project has ' .. MOST_OPEN .. ' sandboxes; kill paused ones'}
    elseif server.is_full() then
        return {'unavailable', 'Redis is nearly full; try later, or give it more memory'}
    end
end

-- Another caller may be starting it, or it is being paused.
local function leave(record)
    local is_changing = record.state == 'starting' or record.state == 'pausing'
    return {'ok', lives.reply(record), 0, is_changing and 1 or 0}
end

if not catalog.is_current() then
    return catalog.stale_reply()
end
local once_key = once ~= '' and placed == 0 and keys.live_once(project .. ':' .. once)
local twin = once_key and lives.load(redis.call('GET', once_key) or '', project)
if twin and twin.reason ~= 'start_failed' then
    return leave(twin)
end
local record = lives.load(id, project)
local is_retry = record and record.state == 'starting' and record.generation == placed
if record and not is_retry and (placed > 0 or lives.is_held(record) or lives.is_past(record)) then
    return leave(record)
elseif not record and (order == '' or placed > 0) then
    return lives.not_found(id)
elseif record and not is_retry and server.settling_ms() > 0 then
    -- Redis may have forgotten a resume, and that worker has the newer files.
    return {'ok', lives.reply(record), 0, 1}
end
local refusal = not is_retry and (check_quota() or not record and check_new())
if refusal then
    return refusal
end

local worker, seen = choose()
if not worker then
    local field, cause = sizes.lack(size, seen)
    refusal = #seen == 0 and {'unavailable', 'no worker takes live sandboxes'}
        or field and {field == 'runtime' and 'unavailable' or 'invalid', field .. ': ' .. cause}
        or {'unavailable', 'the fleet is full'}
    if is_retry then
        lives.stop(record, 'ended', 'start_failed', refusal[2])
    end
    return refusal
end
record = record or lives.new(id, project, order, catalog.template(project, needs.template))
if not is_retry then
    record.resting, record.state = record.state == 'lost' and 'lost' or 'paused', 'starting'
    record.generation = record.generation + 1
end
if once_key then
    redis.call('SET', once_key, id, 'PX', ONCE_MS)
end
record.worker = worker
lives.save(record)
return {'ok', lives.reply(record), 1, 0}
