-- The ready set. Jobs of one project, queue and size stand in one line, so whether a worker can
-- take a line's first job is known from the line's name.
local queue = {}

local MAX_QUEUES = 256
local MAX_LOSSES = 3

-- A job weighs 1, and 1 more for each of these in its document.
local BYTES_PER_WEIGHT = 4096

local function depth_field(project, name)
    return project .. ':' .. name
end

function queue.depth(project, name)
    return tonumber(redis.call('HGET', keys.depths, depth_field(project, name)) or 0)
end

function queue.is_known(project, name)
    return redis.call('HEXISTS', keys.depths, depth_field(project, name)) == 1
end

-- Registers the queue if it is new. Returns why it cannot be, or nothing.
function queue.open(project, name)
    local key = keys.queues(project)
    if redis.call('SISMEMBER', key, name) == 1 then
        return nil
    end
    if redis.call('SCARD', key) >= MAX_QUEUES then
        return 'the project already has ' .. MAX_QUEUES .. ' queues, which is the limit'
    end
    redis.call('SADD', key, name)
end

-- `push` is RPUSH for the back of the line, and LPUSH for its front.
local function stand_in_line(record, push)
    records.move(record, 'ready')
    records.save(record)
    redis.call('HINCRBY', keys.depths, depth_field(record.project, record.queue), record.weight)
    if redis.call(push, keys.line(record.line), record.name) == 1 then
        redis.call('ZADD', keys.lines, args.now_us, record.line)
        notices.tell_workers('ready')
    end
end

function queue.admit(record, size, template, document)
    record.line = depth_field(record.project, record.queue) .. ':' .. sizes.format(size)
    record.weight = 1 + math.floor(#document / BYTES_PER_WEIGHT)
    redis.call('SET', keys.document(record.name), cmsgpack.pack({template, document}))
    stand_in_line(record, 'RPUSH')
end

-- Takes the line's first job. Returns its record, and whether the line has more.
function queue.pop(line)
    local name = redis.call('LPOP', keys.line(line))
    local more = redis.call('EXISTS', keys.line(line)) == 1
    if not more then
        redis.call('ZREM', keys.lines, line)
    end
    local record = name and records.load(name)
    if record then
        local field = depth_field(record.project, record.queue)
        local depth = redis.call('HINCRBY', keys.depths, field, -record.weight)
        -- Admission that stopped at a full queue resumes at the latest when it is empty, and looks
        -- every so often on the way down.
        if depth == 0 or depth % 64 < record.weight then
            notices.tell_workers('room')
        end
    end
    return record, more
end

-- For an attempt that never started its command, and so does not count.
function queue.give_back(record)
    records.end_attempt(record)
    record.attempt, record.token, record.started_ms = record.attempt - 1, '', 0
    stand_in_line(record, 'RPUSH')
end

-- A job that takes its workers down with it must not do so for ever.
function queue.lose(record, cause)
    record.losses = record.losses + 1
    if record.losses >= MAX_LOSSES then
        local message = string.format('lost its worker %d times; last: %s', record.losses, cause)
        records.finish(record, 'worker_lost', -1, records.ending(message))
    else
        records.end_attempt(record)
        record.token = ''
        stand_in_line(record, 'LPUSH')
    end
end

return queue
