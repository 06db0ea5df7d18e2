-- Where an admitted job waits: ready in a line, parked until it is due, or blocked at its gate.
-- Jobs of one strand and size share a line, so a line's name says which workers can take its jobs.
local places = {}

places.PRIORITIES = {'high', 'normal', 'low'}

local MAX_QUEUES = 256

-- A ready job weighs 1, and 1 more for each of these in its document.
local BYTES_PER_WEIGHT = 4096

-- What a parked or blocked job takes of Redis besides its document.
local OVERHEAD_BYTES = 600

-- Blocked jobs go by priority first.
local RANKS = {high = -2 ^ 44, normal = 0, low = 2 ^ 44}

-- Registers the queue if it is new. Returns why it cannot be, or nothing.
function places.open_queue(project, name)
    local key = keys.queues(project)
    if redis.call('SISMEMBER', key, name) == 1 then
        return nil
    end
    if redis.call('SCARD', key) >= MAX_QUEUES then
        return 'the project already has ' .. MAX_QUEUES .. ' queues, which is the limit'
    end
    redis.call('SADD', key, name)
    redis.call('SADD', keys.indexes, project, project .. ':pipelines')
end

-- Nothing if a new job can have a place; or else the field at fault, and why.
function places.refusal(project, job)
    for _, step in ipairs(job.steps or {}) do
        local field, cause = places.refusal(project, step.job)
        if cause then
            return 'steps.' .. step.job.id .. '.' .. field, cause
        end
    end
    if job.steps then
        return 'queue', places.open_queue(project, job.queue)
    end
    local field, cause = sizes.misfit(job.size)
    if not field then
        field, cause = catalog.lack(project, job)
    end
    if not field then
        field, cause = 'queue', places.open_queue(project, job.queue)
    end
    return field, cause
end

function places.strand(project, job)
    return project .. ':' .. job.queue .. ':' .. job.priority
end

-- A line's strand, its queue as "PROJECT:QUEUE", and its priority.
function places.parse(line)
    return line:match('^(([^:]*:[^:]*):([^:]*)):')
end

function places.lines(project, priority)
    return keys.lines(project .. ':' .. priority)
end

-- Lines or projects, and when each last had a turn, by turns: the `count` longest unserved and,
-- since nobody may be able to serve those, as many from a stretch that changes with each call.
function places.some(key, count)
    local flat = redis.call('ZRANGE', key, 0, count - 1, 'WITHSCORES')
    local stretches = #flat == 2 * count and math.ceil(redis.call('ZCARD', key) / count) - 1 or 0
    if stretches > 0 then
        local from = count * (1 + args.now_us % stretches)
        for _, item in ipairs(redis.call('ZRANGE', key, from, from + count - 1, 'WITHSCORES')) do
            table.insert(flat, item)
        end
    end
    return flat
end

function places.is_paused(line)
    return redis.call('SISMEMBER', keys.paused, (select(2, places.parse(line)))) == 1
end

-- The weight of a strand's ready jobs; nil before its first admission.
function places.depth(strand)
    return tonumber(redis.call('HGET', keys.depths, strand))
end

function places.is_parking_full(project)
    return tonumber(redis.call('HGET', keys.parked, project) or 0) >= args.parked_bytes
end

-- Never puts a timer off. Workers sleep until the earliest, so they hear of a new one.
function places.set_timer(timer, at_ms)
    if redis.call('ZADD', keys.timers, 'LT', 'CH', at_ms, timer) == 1
        and redis.call('ZRANK', keys.timers, timer) == 0 then
        notices.tell_workers('ready')
    end
end

function places.gate_of(record)
    return record.project .. ':' .. record.gate[1]
end

local function weigh(record, sign)
    local weight = 1 + math.floor(record.bytes / BYTES_PER_WEIGHT)
    local depth = redis.call('HINCRBY', keys.depths, (places.parse(record.line)), sign * weight)
    -- Admission that stopped at a full strand looks again every so often on the way down.
    if sign < 0 and depth % 64 < weight then
        notices.tell_workers('room')
    end
end

local function charge_parking(record, sign)
    redis.call('HINCRBY', keys.parked, record.project, sign * (record.bytes + OVERHEAD_BYTES))
end

local function settle(record, stage)
    records.move(record, stage)
    records.save(record)
    if record.expires_ms > 0 and not record.is_resuming then
        places.set_timer('expiry ' .. record.name, record.expires_ms)
    end
end

-- Ready if it is due, and parked if not. A job that comes back has its old place in the line.
function places.put(record)
    if record.due_ms > args.now_ms then
        charge_parking(record, 1)
        places.set_timer('due ' .. record.name, record.due_ms)
        return settle(record, 'parked')
    end
    local key, _, _, priority = keys.line(record.line), places.parse(record.line)
    local sequence = math.min((memo.places.sequence or 0) + 1, 999)
    memo.places.sequence = sequence
    weigh(record, 1)
    redis.call('ZADD', key, record.due_ms * 1000 + sequence, record.name)
    local lines = places.lines(record.project, priority)
    if redis.call('ZADD', lines, 'NX', args.now_us, record.line) == 1 then
        redis.call('ZADD', keys.ready, 'NX', args.now_us, record.project)
        notices.tell_workers('ready')
    end
    settle(record, 'ready')
end

function places.block(record)
    local _, _, priority = places.parse(record.line)
    charge_parking(record, 1)
    redis.call('ZADD', keys.blocked(places.gate_of(record)), RANKS[priority] + record.due_ms,
        record.name)
    settle(record, 'blocked')
end

local function close_line(project, priority, line)
    redis.call('ZREM', places.lines(project, priority), line)
    if redis.call('EXISTS', places.lines(project, 'normal'), places.lines(project, 'high'),
        places.lines(project, 'low')) == 0 then
        redis.call('ZREM', keys.ready, project)
    end
end

-- Takes a job out of wherever it waits. The caller gives it its next stage.
function places.take(record)
    if record.stage == 'ready' then
        local key, _, _, priority = keys.line(record.line), places.parse(record.line)
        weigh(record, -1)
        redis.call('ZREM', key, record.name)
        if redis.call('EXISTS', key) == 0 then
            close_line(record.project, priority, record.line)
        end
    elseif record.stage == 'parked' then
        charge_parking(record, -1)
        redis.call('ZREM', keys.timers, 'due ' .. record.name)
    elseif record.stage == 'blocked' then
        charge_parking(record, -1)
        redis.call('ZREM', keys.blocked(places.gate_of(record)), record.name)
    end
    if record.expires_ms > 0 then
        redis.call('ZREM', keys.timers, 'expiry ' .. record.name)
    end
end

-- The record of the first job in a sorted set, if it has any.
function places.first(key)
    local name = redis.call('ZRANGE', key, 0, 0)[1]
    return name and records.load(name)
end

return places
