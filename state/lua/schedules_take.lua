#!lua flags=allow-oom
-- Takes a dispatcher's reports, renews its hold on the errands that it has, and hands it more.
-- ARGV: the dispatcher, whether it has errands, how many more it takes, for how many ms Kafka keeps
--       events; then for each report: project, name, turn, outcome, message, and a leap's first,
--       last, count and next.
-- Reply: {"ok", the ms until more is due or -1, {{project, name, turn, cron, timezone, after,
--        until, kept, the JSON or ""}, ...}}, or that of catalog.stale_reply().
local MAX_LOOKS, MAX_BYTES = 100, 1024 * 1024

-- Short, so that a tick is still on time if its dispatcher dies. To repeat an errand does no harm.
local HOLD_MS = 500

local me, is_busy, room = args.text(), args.flag(), args.number()
local horizon_ms = args.now_ms - args.number()

local function first_of(key)
    local name, due_ms = unpack(redis.call('ZRANGE', key, 0, 0, 'WITHSCORES'))
    return name, tonumber(due_ms)
end

local function take_reports()
    local _, known_ms = first_of(keys.schedules_turns)
    while args.remain() do
        local state, turn = schedules.load(args.text(), args.text()), args.number()
        local outcome, message = args.text(), args.text()
        local leap = {first_ms = args.number(), last_ms = args.number(), count = args.number(),
            next_ms = args.number()}
        -- The other dispatchers sleep until the first that they knew of.
        if state and state.turn == turn
            and ticks.settle(state, outcome, message, leap) < known_ms then
            notices.tell_dispatchers('schedules')
        end
    end
end

local awake_ms

-- A schedule that waits behind many others is late, but has not been missed.
local function awake_since()
    if not awake_ms then
        awake_ms = tonumber(redis.call('GET', keys.schedules_awake)) or args.now_ms
        redis.call('SET', keys.schedules_awake, awake_ms, 'PX', ticks.SLACK_MS)
    end
    return awake_ms
end

local function look_at(project, name, due_ms)
    local state = schedules.load(project, name)
    if not state then
        return schedules.forget(project, name)
    end
    local held_ms = state.holder and redis.call('PTTL', keys.scheduler(state.holder)) or -1
    if held_ms >= 0 then
        return schedules.arm(state, args.now_ms + held_ms + 1)
    end
    local errand = ticks.consider(state, due_ms, awake_since(), horizon_ms)
    if errand then
        state.holder, state.turn = me, args.now_us
        schedules.save(state)
        schedules.arm(state, args.now_ms + HOLD_MS)
        return {project, name, state.turn, state.cron, state.timezone, unpack(errand)}
    end
end

local taken, looks, bytes = {}, 0, 0

local function may_take(due_ms)
    return due_ms and due_ms <= args.now_ms and looks < MAX_LOOKS and #taken < room
        and bytes < MAX_BYTES
end

-- A project with more to do then goes behind the others, so that its crowd makes nobody else late.
local function take_turn(project)
    local name, due_ms = first_of(keys.schedules_due(project))
    while may_take(due_ms) do
        local errand = look_at(project, name, due_ms)
        taken[#taken + 1], bytes = errand, bytes + (errand and #errand[#errand] or 0)
        looks = looks + 1
        name, due_ms = first_of(keys.schedules_due(project))
    end
    if name then
        redis.call('ZADD', keys.schedules_turns, math.max(due_ms, args.now_ms), project)
    else
        redis.call('ZREM', keys.schedules_turns, project)
    end
end

-- Returns the ms until more is due, or -1.
local function take_errands()
    local project, due_ms = first_of(keys.schedules_turns)
    while may_take(due_ms) do
        take_turn(project)
        looks = looks + 1
        project, due_ms = first_of(keys.schedules_turns)
    end
    return project and math.max(due_ms - args.now_ms, 0) or -1
end

local function hold()
    redis.call('SET', keys.scheduler(me), 1, 'PX', HOLD_MS)
end

if not first_of(keys.schedules_turns) then
    return {'ok', -1, {}}
end
if is_busy then
    hold()
end
take_reports()
if redis.call('GET', keys.schedules_run) ~= server.run() then
    return catalog.stale_reply()
elseif server.settling_ms() > 0 then
    -- Runs that Redis has lost are on their way back.
    return {'ok', server.settling_ms(), {}}
end
local wait_ms = take_errands()
if #taken > 0 then
    hold()
end
return {'ok', wait_ms, taken}
