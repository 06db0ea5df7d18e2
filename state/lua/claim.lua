#!lua flags=allow-oom
-- Gives a worker the jobs that it has room for, taking the lines in turn.
-- ARGV: worker, token, lease in ms, most jobs, the worker's size, its free room, its room with
--       no jobs; then for each of its jobs that have run for a while: the ms so far, and its size.
-- Reply: for each job {project, id, token, attempt, template's digest, document}.
local MAX_LINES = 256

-- Small jobs would take every gap for ever, so one worker makes room for a line this long unserved.
local PATIENCE_US = 5000000
local HOLD_MS = 3000

local worker, token, lease_ms, most = args.text(), args.text(), args.number(), args.number()
local whole, room = args.size(), args.size()
local all_room, elders = args.size(), {}
while args.remain() do
    table.insert(elders, {age_us = args.number() * 1000, size = args.size()})
end
local reply, names = {}, {}

local function hand_over(record)
    redis.call('ZADD', keys.leases, args.now_ms + lease_ms, record.name)
    local stored = cmsgpack.unpack(redis.call('GET', keys.document(record.name)))
    table.insert(reply, {record.project, record.id, record.token, record.attempt, unpack(stored)})
end

local function start(record, size)
    table.insert(names, record.name)
    records.move(record, 'running')
    record.token, record.attempt = token .. #names, record.attempt + 1
    record.started_ms = args.now_ms
    records.save(record)
    hand_over(record)
    sizes.subtract(room, size)
end

-- A job that has run long is likely to go on, and waiting for it would idle the worker. What counts
-- as long grows with the line's wait, so the line's turn always comes.
local function could_soon_hold(size, waited_us)
    local soon = {cpu = all_room.cpu, memory = all_room.memory, disk = all_room.disk}
    for _, elder in ipairs(elders) do
        if elder.age_us > waited_us / 4 then
            sizes.subtract(soon, elder.size)
        end
    end
    return sizes.fits(size, soon)
end

local function makes_room_for(line)
    local waited_us = args.now_us - line.turn_us
    if waited_us < PATIENCE_US or not could_soon_hold(line.size, waited_us) then
        return false
    end
    local holder = redis.call('GET', keys.held(line.name))
    return (not holder or holder == worker)
        and redis.call('SET', keys.held(line.name), worker, 'PX', HOLD_MS)
end

-- The lines that this worker could serve, the longest unserved first.
local function candidates()
    local lines, flat = {}, redis.call('ZRANGE', keys.lines, 0, MAX_LINES - 1, 'WITHSCORES')
    for position = 1, #flat, 2 do
        local size = sizes.parse(flat[position])
        if sizes.fits(size, whole) then
            table.insert(lines,
                {name = flat[position], size = size, turn_us = tonumber(flat[position + 1])})
        end
    end
    return lines
end

local function take_turns(lines)
    -- A line that is served and has more joins the end of this list, for the next round.
    for position, line in ipairs(lines) do
        if #names == most then
            return
        elseif sizes.fits(line.size, room) then
            local record, more = queue.pop(line.name)
            if record then
                start(record, line.size)
            end
            if more then
                line.turn_us = args.now_us + position
                redis.call('ZADD', keys.lines, line.turn_us, line.name)
                table.insert(lines, line)
            end
        elseif makes_room_for(line) then
            return
        end
    end
end

-- A worker that lost the reply asks again with the same token, and gets the same jobs.
local last = redis.call('GET', keys.claim(worker))
last = last and cmsgpack.unpack(last)
if last and last[1] == token then
    for position, name in ipairs(last[2]) do
        local record = records.fenced(name, token .. position)
        if record then
            hand_over(record)
        end
    end
    return reply
end

take_turns(candidates())
if #names > 0 then
    redis.call('SET', keys.claim(worker), cmsgpack.pack({token, names}), 'PX', lease_ms)
end
return reply
