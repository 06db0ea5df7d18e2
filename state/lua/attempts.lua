-- A job's earlier attempts, in one hash: "N" is the view of attempt N, "token TOKEN" says that its
-- objects are in use, "N LOG" is what Redis had of a lost attempt's log, and "N lanes" lists those
-- of its lanes. The attempt that is running, or that ended the job, is the record's own, which then
-- has its token.
local attempts = {}

local MAX_KEPT = 200
local HEADER_BYTES, TAIL_BYTES = 16, 4096
local TOKEN_IN_VIEW = 12

-- `lane_logs` is a record's: the names of the lanes' logs that have begun, each after a space.
local function each_log(lane_logs)
    return ('stdout stderr' .. lane_logs):gmatch('%S+')
end

function attempts.note_log(record, log)
    for known in each_log(record.lane_logs) do
        if known == log then
            return
        end
    end
    record.lane_logs = record.lane_logs .. ' ' .. log
    records.save(record)
end

-- Of the running attempt. The caller saves the record.
function attempts.drop_live(record)
    redis.call('DEL', keys.log(record.name, 'stdout'), keys.log(record.name, 'stderr'))
    for log in record.lane_logs:gmatch('%S+') do
        redis.call('DEL', keys.log(record.name, log))
    end
    record.lane_logs, record.progress = '', ''
end

function attempts.view(record, number)
    if number == record.attempt and record.token ~= '' then
        return records.view(record, records.ending(record))
    end
    local packed = redis.call('HGET', keys.attempts(record.name), number)
    return packed and cmsgpack.unpack(packed) or nil
end

function attempts.first_kept(record)
    return math.max(record.attempt - MAX_KEPT + 1, 1)
end

function attempts.has_token(record, token)
    return record.token == token
        or redis.call('HEXISTS', keys.attempts(record.name), 'token ' .. token) == 1
end

-- Moves the record's own attempt among the earlier ones. `as` has the fields that it ended with.
function attempts.shelve(record, as, ending)
    local key, oldest = keys.attempts(record.name), record.attempt - MAX_KEPT
    local view = records.view(setmetatable(as, {__index = record}), ending)
    redis.call('HSET', key, record.attempt, cmsgpack.pack(view), 'token ' .. record.token, 1)
    record.token = ''
    local dropped = oldest > 0 and attempts.view(record, oldest)
    if dropped then
        for log in each_log(redis.call('HGET', key, oldest .. ' lanes') or '') do
            redis.call('HDEL', key, oldest .. ' ' .. log)
        end
        redis.call('HDEL', key, oldest, 'token ' .. dropped[TOKEN_IN_VIEW], oldest .. ' lanes')
    end
end

-- The ending of a job that no worker has a word about.
function attempts.plain_ending(message)
    return {cmsgpack.pack({message = message}), '', ''}
end

-- The ending of the running attempt, with as much of its logs as had been published.
function attempts.lost_ending(record, message)
    local key, logs, tails, lives = keys.attempts(record.name), {}, {}, {}
    for log in each_log(record.lane_logs) do
        lives[log] = redis.call('GET', keys.log(record.name, log))
        if lives[log] then
            redis.call('HSET', key, record.attempt .. ' ' .. log, lives[log])
        end
    end
    if record.lane_logs ~= '' then
        redis.call('HSET', key, record.attempt .. ' lanes', record.lane_logs)
    end
    for position, stream in ipairs({'stdout', 'stderr'}) do
        local live = lives[stream]
        local bytes = live and live:sub(HEADER_BYTES + 1) or ''
        logs[stream] = {size = (live and live:sub(1, HEADER_BYTES) or 0) + #bytes, cut = false}
        tails[position] = bytes:sub(-TAIL_BYTES)
    end
    return {cmsgpack.pack({message = message, logs = logs}), unpack(tails)}
end

-- Where the part of a log that Redis has starts, and its bytes from `offset`; or nothing.
function attempts.live_log(record, number, log, offset)
    if record.stage == 'running' and number == record.attempt then
        local key = keys.log(record.name, log)
        local start = tonumber(redis.call('GETRANGE', key, 0, HEADER_BYTES - 1)) or 0
        return start,
            offset >= start and redis.call('GETRANGE', key, HEADER_BYTES + offset - start, -1) or ''
    end
    local kept = redis.call('HGET', keys.attempts(record.name), number .. ' ' .. log)
    if kept then
        local start = tonumber(kept:sub(1, HEADER_BYTES))
        return start, offset >= start and kept:sub(HEADER_BYTES + 1 + offset - start) or ''
    end
end

return attempts
