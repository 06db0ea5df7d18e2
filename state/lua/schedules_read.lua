#!lua flags=allow-oom
-- ARGV: project; a name, or "" and the name to start after.
-- Reply: {"ok", the name to go on after or "", views}, where a view is {name, cron, timezone,
--        overlap, catch_up, 1 if paused, the tick that is overdue or 0, its problem, history, JSON}
--        and its history {{outcome, first, last, count, message, id, state, reason, kind}, ...}.
--        A page's views have one entry and no JSON.
--        Or {error's kind, message}, or catalog.stale_reply()'s.
local MAX_NAMES = 200

if not catalog.is_current() then
    return catalog.stale_reply()
end

local project, wanted, after = args.text(), args.text(), args.text()
local shelf = 'schedule:' .. project

local function history(state, last_index)
    local entries = redis.call('LRANGE', keys.schedule_history(state.whole_name), 0, last_index)
    for index, packed in ipairs(entries) do
        local entry = cmsgpack.unpack(packed)
        if entry[1] == 'fired' or entry[1] == 'manual' then
            local run = schedules.run_of(state, entry[2])
            entry[6] = schedules.id_of(state, entry[2])
            entry[7], entry[8] = run and records.state(run) or '', run and run.reason or ''
            entry[9] = run and (records.is_pipeline(run) and 'pipeline' or 'job') or ''
        end
        entries[index] = entry
    end
    return entries
end

local function view(state, last_index, json)
    local is_overdue = not state.retimed_ms and (state.next_ms or 0) < args.now_ms - 1000
    return {
        state.name, state.cron, state.timezone, state.overlap, state.catch_up,
        state.is_paused and 1 or 0, is_overdue and state.next_ms or 0, state.problem or '',
        history(state, last_index), json,
    }
end

if wanted ~= '' then
    local _, json = catalog.get(shelf, wanted)
    return json and {'ok', '', {view(schedules.load(project, wanted), -1, json)}}
        or {'not_found', 'there is no schedule "' .. wanted .. '"'}
end
local names = redis.call('ZRANGE', keys.catalog_names(shelf), '(' .. after, '+', 'BYLEX', 'LIMIT',
    0, MAX_NAMES + 1)
local views = {}
for index = 1, math.min(#names, MAX_NAMES) do
    views[index] = view(schedules.load(project, names[index]), 0, '')
end
return {'ok', #names > MAX_NAMES and names[MAX_NAMES] or '', views}
