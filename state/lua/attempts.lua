-- A job's earlier attempts, in one hash: "N" is the view of attempt N, "token TOKEN" says that its
-- objects are in use, and "N STREAM" is what Redis had of a lost attempt's log. The attempt that is
-- running, or that ended the job, is the record's own, which then has its token.
local attempts = {}

local MAX_KEPT = 200
local HEADER_BYTES, TAIL_BYTES = 16, 4096
local TOKEN_IN_VIEW = 12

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
        redis.call('HDEL', key, oldest, 'token ' .. dropped[TOKEN_IN_VIEW], oldest .. ' stdout',
            oldest .. ' stderr')
    end
end

-- The ending of a job that no worker has a word about.
function attempts.plain_ending(message)
    return {cmsgpack.pack({message = message}), '', ''}
end

-- The ending of the running attempt, with as much of its logs as had been published.
function attempts.lost_ending(record, message)
    local logs, tails = {}, {}
    for position, stream in ipairs({'stdout', 'stderr'}) do
        local live = redis.call('GET', keys[stream](record.name))
        local bytes = live and live:sub(HEADER_BYTES + 1) or ''
        if live then
            redis.call('HSET', keys.attempts(record.name), record.attempt .. ' ' .. stream, live)
        end
        logs[stream] = {size = (live and live:sub(1, HEADER_BYTES) or 0) + #bytes, cut = false}
        tails[position] = bytes:sub(-TAIL_BYTES)
    end
    return {cmsgpack.pack({message = message, logs = logs}), unpack(tails)}
end

-- Where the part of a log that Redis has starts, and its bytes from `offset`; or nothing.
function attempts.live_log(record, number, stream, offset)
    if record.stage == 'running' and number == record.attempt then
        local key = keys[stream](record.name)
        local start = tonumber(redis.call('GETRANGE', key, 0, HEADER_BYTES - 1)) or 0
        return start,
            offset >= start and redis.call('GETRANGE', key, HEADER_BYTES + offset - start, -1) or ''
    end
    local kept = redis.call('HGET', keys.attempts(record.name), number .. ' ' .. stream)
    if kept then
        local start = tonumber(kept:sub(1, HEADER_BYTES))
        return start, offset >= start and kept:sub(HEADER_BYTES + 1 + offset - start) or ''
    end
end

return attempts
