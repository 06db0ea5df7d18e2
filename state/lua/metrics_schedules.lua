#!lua flags=no-writes
-- ARGV: project, the schedule to start after, how many to take.
-- Reply: for each {name, its last success, its last failure, its next tick}, where 0 is none.
local project, after, most = args.text(), args.text(), args.number()

local rows = redis.call('ZRANGE', keys.catalog_names('schedule:' .. project), '(' .. after, '+',
    'BYLEX', 'LIMIT', 0, most)
for position, name in ipairs(rows) do
    local state = schedules.load(project, name)
    local last = redis.call('ZMSCORE', keys.schedule_endings(project), 'succeeded ' .. name,
        'failed ' .. name)
    rows[position] = {name, tonumber(last[1] or 0), tonumber(last[2] or 0),
        state and not state.is_paused and state.next_ms or 0}
end
return rows
