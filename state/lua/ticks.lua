-- What becomes of a schedule's next tick. Every choice is made here; a dispatcher is handed an
-- errand, to send a run and to work out times, and reports back. It adds to a schedule's state:
--   holder, turn   the dispatcher that has its errand, and what tells that errand from others
--   sending_ms     since when the run of `next_ms` is being sent
--   lapse          {from, until}: the ticks in this time could not fire, so `catch_up` decides
--   backlog        {from, until}: the same, while `catch_up: all` has them wait their turn
--   problem, tries why and how often the last errands failed
local ticks = {}

-- A tick may be this late without counting as missed.
ticks.SLACK_MS = 2000

local MAX_WAITING = 1000
local KEPT = {latest = 1, all = MAX_WAITING, none = 0}
local LONGEST_LAG_MS = 60 * 1000
local FIRST_PAUSE_MS, LONGEST_PAUSE_MS = 250, 30 * 1000

-- The run that is waited for wakes its schedule. This is in case Redis forgets that run.
local RECHECK_MS = 60 * 1000

-- A paused schedule is looked at only to see whether its project is gone.
local DORMANT_MS = 30 * 24 * 60 * 60 * 1000

local function rest(state, until_ms)
    schedules.save(state)
    schedules.arm(state, until_ms)
end

local function lapse(state, from_ms)
    -- Ticks that were in the queue before keep their places.
    from_ms = state.overlap == 'queue' and from_ms or 0
    state.lapse = {state.lapse and state.lapse[1] or from_ms, args.now_ms}
end

local function report_unfired(state, outcome, first_ms, last_ms, count, message)
    schedules.note(state, {outcome, first_ms, last_ms, count, message})
    events.emit(state.project, outcome == 'skipped' and 'schedule.skipped' or 'schedule.missed', {
        id = state.name, outcome = outcome, scheduled_at = first_ms, last_scheduled_at = last_ms,
        count = count > 0 and count or cjson.null, message = message,
    })
end

local function conclude(state, outcome, message)
    local tick_ms = state.next_ms
    if outcome == 'fired' then
        schedules.add_run(state, tick_ms)
        schedules.note(state, {outcome, tick_ms, tick_ms, 1, ''})
    else
        report_unfired(state, outcome, tick_ms, tick_ms, 1, message)
    end
    state.done_ms, state.next_ms, state.sending_ms = tick_ms, nil, nil
    state.problem, state.tries = nil, nil
end

-- An errand is what cron_leap() takes; with a document, `after_ms` is also the tick to send.
local function errand(state, after_ms, json)
    return {after_ms, state.lapse and 0 or args.now_ms, MAX_WAITING, json or ''}
end

local function catch_up(state)
    local from_ms, until_ms = state.next_ms, state.lapse[2]
    state.is_catching_up = true
    state.backlog = state.catch_up == 'all' and {from_ms, until_ms} or nil
    return {from_ms - 1, until_ms - (state.catch_up == 'none' and 1000 or 0),
        KEPT[state.catch_up], ''}
end

-- Ticks that come while a backlog is worked off join it, for as long as it gets shorter.
local function is_in_backlog(state)
    local from_ms, until_ms = unpack(state.backlog or {})
    if until_ms and state.next_ms > until_ms then
        local is_gaining = args.now_ms - until_ms < (until_ms - from_ms) * 0.9
        state.backlog = is_gaining and {until_ms, args.now_ms} or nil
    end
    return state.backlog ~= nil
end

local function unfinished_runs(state)
    local found, ids = {}, {}
    for _, id in ipairs(state.runs) do
        local record = schedules.run(state, id)
        if record and not records.is_final(record) then
            table.insert(found, record)
            table.insert(ids, id)
        end
    end
    state.runs = ids
    return found
end

-- The order need not go to Kafka: a Redis that forgets it forgets the tick, and orders it again.
local function replace(runs)
    for _, record in ipairs(runs) do
        if not record.is_cancelled then
            jobs.cancel(record)
        end
    end
end

local function fire(state)
    local overlap = is_in_backlog(state) and state.overlap ~= 'allow' and 'queue' or state.overlap
    if overlap == 'replace' then
        replace(unfinished_runs(state))
    end
    local run = unfinished_runs(state)[1]
    if run and overlap == 'skip' then
        conclude(state, 'skipped', run.id .. ' had not finished')
        return errand(state, state.done_ms)
    elseif run and overlap ~= 'allow' then
        run.awaited_by = state.name
        records.update(run)
        return rest(state, args.now_ms + RECHECK_MS)
    end
    state.sending_ms = args.now_ms
    schedules.add_run(state, state.next_ms)
    return errand(state, state.next_ms,
        select(2, catalog.get('schedule:' .. state.project, state.name)))
end

-- The tick has its run already if a dispatcher died before its report, or Redis lost that.
local function reconcile(state)
    local is_due = state.next_ms and state.next_ms > 0 and state.next_ms <= args.now_ms
    if is_due and schedules.run_of(state, state.next_ms) then
        conclude(state, 'fired')
    elseif state.sending_ms and state.sending_ms < args.now_ms - args.retention_ms then
        conclude(state, 'missed', 'its dispatcher was lost, too long ago to tell whether it ran')
    end
    state.holder, state.turn, state.sending_ms, state.is_catching_up = nil, nil, nil, nil
end

local function retime(state, horizon_ms)
    if state.retimed_ms then
        state.done_ms, state.next_ms = math.max(state.done_ms, state.retimed_ms), nil
        state.retimed_ms, state.lapse, state.backlog = nil, nil, nil
        state.problem, state.tries = nil, nil
    end
    if state.is_recovered then
        state.done_ms, state.is_recovered = math.max(state.done_ms, horizon_ms), nil
    end
end

-- For a schedule that was due at `due_ms`, and that no dispatcher holds. Dispatchers have been at
-- work since `awake_ms`, and a recovery knows of every run since `horizon_ms`. Returns an errand,
-- for which the caller saves the state; or nothing.
function ticks.consider(state, due_ms, awake_ms, horizon_ms)
    reconcile(state)
    retime(state, horizon_ms)
    if state.is_retrying or due_ms < awake_ms - ticks.SLACK_MS then
        lapse(state, due_ms)
    end
    state.is_retrying = nil
    if state.is_paused or state.next_ms == 0 then
        return rest(state, args.now_ms + DORMANT_MS)
    elseif not state.next_ms then
        return errand(state, state.done_ms)
    elseif state.next_ms > args.now_ms then
        state.lapse = nil
        return rest(state, state.next_ms)
    elseif state.lapse and state.next_ms >= state.lapse[1] then
        return catch_up(state)
    end
    return fire(state)
end

local function put_off(state, message, following_ms)
    local pause_ms = math.min(FIRST_PAUSE_MS * 2 ^ (state.tries or 0), LONGEST_PAUSE_MS)
    state.problem, state.tries, state.is_retrying = message, (state.tries or 0) + 1, true
    state.sending_ms = nil
    lapse(state, args.now_ms)
    local again_ms = args.now_ms + pause_ms
    return following_ms > args.now_ms and math.min(again_ms, following_ms) or again_ms
end

-- `leap` is what cron_leap() gave. Returns when the schedule is due.
local function advance(state, leap)
    if leap.last_ms > 0 then
        report_unfired(state, 'missed', leap.first_ms, leap.last_ms, leap.count,
            state.problem or state.is_catching_up and 'the fleet could not fire it in time'
            or 'more than ' .. MAX_WAITING .. ' ticks were waiting')
        state.done_ms = leap.last_ms
    end
    if leap.last_ms > 0 or leap.next_ms > args.now_ms then
        state.problem, state.tries = nil, nil
    end
    state.next_ms = leap.next_ms
    local may_lag = state.overlap == 'queue' or state.backlog or state.is_catching_up
    if leap.next_ms > args.now_ms then
        state.lapse, state.backlog = nil, nil
    elseif state.is_catching_up or state.lapse and leap.next_ms > state.lapse[2] then
        state.lapse = nil
    elseif not may_lag and leap.next_ms < args.now_ms - LONGEST_LAG_MS then
        lapse(state, 0)
    end
    return math.max(leap.next_ms, args.now_ms)
end

-- `outcome` is "done", "refused", or "failed" if another try may do better.
function ticks.settle(state, outcome, message, leap)
    if outcome ~= 'failed' and state.sending_ms then
        if state.sending_ms < args.now_ms - ticks.SLACK_MS then
            lapse(state, state.sending_ms)
        end
        conclude(state, outcome == 'done' and 'fired' or outcome, message)
    end
    local due_ms = state.retimed_ms and args.now_ms
        or outcome == 'failed' and put_off(state, message, leap.next_ms)
        or advance(state, leap)
    state.holder, state.turn, state.is_catching_up = nil, nil, nil
    rest(state, due_ms)
    return due_ms
end

return ticks
