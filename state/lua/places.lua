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

function places.line_for(project, job)
    local last = memo.last_line
    if last.job ~= job or last.project ~= project then
        last.job, last.project = job, project
        last.line = places.strand(project, job) .. ':' .. sizes.format(job.size)
    end
    return last.line
end

function places.lines(project, priority)
    return keys.lines(project .. ':' .. priority)
end

-- What a line's name says. Its `queue` is "PROJECT:QUEUE", and `lines` the key of its list.
function places.parse(line)
    local parts = memo.lines[line]
    if not parts then
        local strand, queue, project, priority = line:match('^((([^:]*):[^:]*):([^:]*)):')
        parts = {
            strand = strand, queue = queue, priority = priority, key = keys.line(line),
            lines = places.lines(project, priority), is_listed = false,
        }
        memo.lines[line] = parts
    end
    return parts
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
    return redis.call('SISMEMBER', keys.paused, places.parse(line).queue) == 1
end

-- The weight of a strand's ready jobs; nil before its first admission.
function places.depth(strand)
    local stored, change = tonumber(redis.call('HGET', keys.depths, strand)), memo.depths[strand]
    return change and (stored or 0) + change or stored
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

local function weigh(strand, record, sign)
    local weight = 1 + math.floor(record.bytes / BYTES_PER_WEIGHT)
    memo.depths[strand] = (memo.depths[strand] or 0) + sign * weight
end

function places.flush()
    for strand, change in pairs(memo.depths) do
        local depth = redis.call('HINCRBY', keys.depths, strand, change)
        -- Admission that stopped at a full strand looks again every so often on the way down.
        if change < 0 and depth % 64 < -change then
            notices.tell_workers('room')
        end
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
    local line, sequence = places.parse(record.line), math.min((memo.places.sequence or 0) + 1, 999)
    memo.places.sequence = sequence
    weigh(line.strand, record, 1)
    redis.call('ZADD', line.key, record.due_ms * 1000 + sequence, record.name)
    if not line.is_listed
        and redis.call('ZADD', line.lines, 'NX', args.now_us, record.line) == 1 then
        redis.call('ZADD', keys.ready, 'NX', args.now_us, record.project)
        notices.tell_workers('ready')
    end
    line.is_listed = true
    settle(record, 'ready')
end

function places.block(record)
    local priority = places.parse(record.line).priority
    charge_parking(record, 1)
    redis.call('ZADD', keys.blocked(places.gate_of(record)), RANKS[priority] + record.due_ms,
        record.name)
    settle(record, 'blocked')
end

local function close_line(project, name)
    local line = places.parse(name)
    redis.call('ZREM', line.lines, name)
    line.is_listed = false
    if redis.call('EXISTS', places.lines(project, 'normal'), places.lines(project, 'high'),
        places.lines(project, 'low')) == 0 then
        redis.call('ZREM', keys.ready, project)
    end
end

-- Takes a job out of wherever it waits. The caller gives it its next stage.
function places.take(record)
    if record.stage == 'ready' then
        local line = places.parse(record.line)
        weigh(line.strand, record, -1)
        redis.call('ZREM', line.key, record.name)
        if redis.call('EXISTS', line.key) == 0 then
            close_line(record.project, record.line)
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
