#!lua flags=no-writes
-- ARGV: project.
-- Reply: {how many schedules it has, the bytes of its webhooks that wait, {state, reason, jobs} for
--        each way that jobs can end}.
local project = args.text()

local endings, total = {}, stats.total(project, stats.open_tick(project, {0, 0}))
for what, counter in pairs(stats.COUNTERS) do
    if what ~= 'failed' and what ~= 'retried' then
        local is_state = what == 'succeeded' or what == 'cancelled'
        table.insert(endings,
            {is_state and what or 'failed', is_state and '' or what, total.counts[counter] or 0})
    end
end

local gates = hooks.gates(project, '//')
return {
    redis.call('ZCARD', keys.catalog_names('schedule:' .. project)),
    hooks.load_of(gates[#gates], 'bytes'),
    endings,
}
