-- Where each schedule stands. The catalog has its document; this is what Redis may lose.
--
-- A state has the document's `cron`, `timezone`, `overlap`, `catch_up` and `is_paused`, and:
--   done_ms      every tick up to this has been dealt with
--   next_ms      the tick after that: nil until a dispatcher has worked it out, 0 if there is none
--   retimed_ms   when it got new times, or was paused or resumed, until ticks.lua has seen to that
--   runs         the ids of its latest runs that may be unfinished
-- and what ticks.lua adds.
local schedules = {}

local MAX_HISTORY, MAX_RUNS = 100, 16
local MERGES = {skipped = true, missed = true, refused = true}

function schedules.load(project, name)
    local packed = redis.call('HGET', keys.schedules(project), name)
    return packed and setmetatable(cmsgpack.unpack(packed),
        {__index = {project = project, name = name, whole_name = project .. ':' .. name}}) or nil
end

function schedules.save(state)
    redis.call('HSET', keys.schedules(state.project), state.name, cmsgpack.pack(state))
end

-- Has it looked at by then. However overdue it is, its project gets no earlier a turn than now.
function schedules.arm(state, due_ms, only_earlier)
    redis.call('ZADD', keys.schedules_due(state.project), only_earlier and 'LT' or 'CH', due_ms,
        state.name)
    redis.call('ZADD', keys.schedules_turns, 'LT', math.max(due_ms, args.now_ms), state.project)
end

-- As schedule_run() makes it.
function schedules.id_of(state, tick_ms)
    return (string.format('%s-%.3f', state.name, tick_ms / 1000):gsub('%.000$', ''))
end

-- The record of a job or a pipeline that Kafka has, or nothing.
function schedules.run(state, id)
    local record = records.holder(state.project, id)
    return record and record.stage ~= 'reserved' and record or nil
end

function schedules.run_of(state, tick_ms)
    return schedules.run(state, schedules.id_of(state, tick_ms))
end

function schedules.add_run(state, tick_ms)
    local id = schedules.id_of(state, tick_ms)
    if state.runs[#state.runs] ~= id then
        table.insert(state.runs, id)
    end
    if #state.runs > MAX_RUNS then
        table.remove(state.runs, 1)
    end
end

-- The history is a list of {outcome, first tick, last tick, count or 0, message}, newest first.
function schedules.note(state, entry)
    local key = keys.schedule_history(state.whole_name)
    local packed = MERGES[entry[1]] and redis.call('LINDEX', key, 0)
    local last = packed and cmsgpack.unpack(packed)
    if last and last[1] == entry[1] and last[5] == entry[5] then
        local count = math.min(last[4], entry[4]) > 0 and last[4] + entry[4] or 0
        redis.call('LSET', key, 0, cmsgpack.pack({entry[1], last[2], entry[3], count, entry[5]}))
    elseif redis.call('LPUSH', key, cmsgpack.pack(entry)) > MAX_HISTORY then
        redis.call('RPOP', key)
    end
end

-- The blobs that a document names do not expire until the schedule, and its jobs, are gone.
local function hold_blobs(project, name, json, until_ms)
    for digest in json:gmatch('"blob":"sha256:(%x+)"') do
        redis.call('ZADD', keys.schedule_blobs(project), until_ms, digest .. ' ' .. name)
    end
end

function schedules.forget(project, name)
    redis.call('HDEL', keys.schedules(project), name)
    redis.call('ZREM', keys.schedules_due(project), name)
    redis.call('ZREM', keys.schedule_endings(project), 'succeeded ' .. name, 'failed ' .. name)
    redis.call('UNLINK', keys.schedule_history(project .. ':' .. name))
end

-- Takes in a new version, which was made at `stamp_ms`. Each JSON is "" for none.
function schedules.apply(project, name, stamp_ms, json, earlier_json)
    hold_blobs(project, name, earlier_json, args.now_ms)
    hold_blobs(project, name, json, '+inf')
    if json == '' then
        return schedules.forget(project, name)
    end
    redis.call('HSETNX', keys.schedules(project), name, cmsgpack.pack({done_ms = 0, runs = {}}))
    local state, document = schedules.load(project, name), cjson.decode(json)
    if state.cron ~= document.cron or state.timezone ~= document.timezone
        or state.is_paused ~= document.paused then
        state.retimed_ms = stamp_ms
    end
    state.cron, state.timezone, state.is_paused = document.cron, document.timezone, document.paused
    state.overlap, state.catch_up = document.overlap, document.catch_up
    state.is_recovered = redis.call('EXISTS', keys.fleet) == 0 or state.is_recovered
    schedules.save(state)
    schedules.arm(state, stamp_ms, true)
    notices.tell_dispatchers('schedules')
end

-- For a finished job that a recovery has put back. If it was a tick's, so much has been done.
function schedules.recall(record)
    jobs.note_for_schedule(record)
    local name, seconds = record.id:match('^(.*)%-(%d+)$')
    local state = name and schedules.load(record.project, name)
    if state and seconds * 1000 <= record.created_ms + 1000 then
        state.done_ms = math.max(state.done_ms, seconds * 1000)
        schedules.save(state)
    end
end

-- For a project that was deleted. Its histories go one by one, as each is found to be due.
function schedules.clear(project)
    redis.call('UNLINK', keys.schedules(project), keys.schedule_blobs(project),
        keys.schedule_endings(project))
end

return schedules
