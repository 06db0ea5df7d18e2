#!lua flags=allow-oom
-- Puts a run by hand on record, where the next tick finds it.
-- ARGV: project, name, the time that it was run for.
local state, tick_ms = schedules.load(args.text(), args.text()), args.number()

if state then
    schedules.add_run(state, tick_ms)
    schedules.note(state, {'manual', tick_ms, tick_ms, 1, ''})
    schedules.save(state)
end
