-- Concurrency keys. A job's gate is {key, limit, starts, period in ms}; a 0 sets no bound. It is
-- tried at the claim, since that is when the job starts. Blocked jobs are woken one by one: by an
-- end, by a timer, and by the start of the one before.
local gates = {}

-- A woken job may never come to the gate, say if no worker serves it. The next must not wait on it.
local RETRY_MS = 1000

-- When the job could pass: now, later, or math.huge if that takes another job's end.
local function opening_ms(record)
    local gate, _, limit, starts, period_ms = places.gate_of(record), unpack(record.gate)
    if limit > 0 and tonumber(redis.call('GET', keys.inside(gate)) or 0) >= limit then
        return math.huge
    end
    local oldest = starts > 0 and redis.call('LINDEX', keys.starts(gate), starts - 1)
    return oldest and oldest + period_ms + 1 or args.now_ms
end

local function is_open(record)
    local at_ms = opening_ms(record)
    if at_ms > args.now_ms and at_ms < math.huge then
        places.set_timer('gate ' .. places.gate_of(record), at_ms)
    end
    return at_ms <= args.now_ms
end

function gates.wake(gate)
    local record = places.first(keys.blocked(gate))
    if record and is_open(record) then
        local retry_ms = places.is_paused(record.line) and 0 or RETRY_MS
        places.take(record)
        places.put(record)
        places.set_timer('gate ' .. gate, args.now_ms + retry_ms)
    end
end

function gates.admits(record)
    return not record.gate or is_open(record)
end

function gates.enter(record)
    if record.gate then
        local gate, _, _, starts, period_ms = places.gate_of(record), unpack(record.gate)
        redis.call('INCR', keys.inside(gate))
        if starts > 0 then
            redis.call('LPUSH', keys.starts(gate), args.now_ms)
            redis.call('LTRIM', keys.starts(gate), 0, starts - 1)
            redis.call('PEXPIRE', keys.starts(gate), period_ms + 1)
        end
        gates.wake(gate)
    end
end

function gates.leave(record)
    if record.gate then
        local gate = places.gate_of(record)
        if redis.call('DECR', keys.inside(gate)) <= 0 then
            redis.call('DEL', keys.inside(gate))
        end
        gates.wake(gate)
    end
end

return gates
