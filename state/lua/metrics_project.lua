#!lua flags=no-writes
-- ARGV: project, the schedule to start after, how many to take.
-- Reply: {for each {name, its last success, its last failure, its next tick}, where 0 is none;
--        how many it has; the bytes of its webhooks that wait; {state, reason, jobs} for each way
--        that jobs can end}.
local project, after, most = args.text(), args.text(), args.number()
local shelf = keys.catalog_names('schedule:' .. project)

local rows = redis.call('ZRANGE', shelf, '(' .. after, '+', 'BYLEX', 'LIMIT', 0, most)
for position, name in ipairs(rows) do
    local state = schedules.load(project, name)
    local last = redis.call('ZMSCORE', keys.schedule_endings(project), 'succeeded ' .. name,
        'failed ' .. name)
    rows[position] = {name, tonumber(last[1] or 0), tonumber(last[2] or 0),
        state and not state.is_paused and state.next_ms or 0}
end

local endings, total = {}, stats.total(project, stats.open_tick(project, {0, 0}))
for what, counter in pairs(stats.COUNTERS) do
    if what ~= 'failed' and what ~= 'retried' then
        local is_state = what == 'succeeded' or what == 'cancelled'
        table.insert(endings,
            {is_state and what or 'failed', is_state and '' or what, total.counts[counter] or 0})
    end
end

local gates = hooks.gates(project, '//')
return {rows, redis.call('ZCARD', shelf), hooks.load_of(gates[#gates], 'bytes'), endings}
