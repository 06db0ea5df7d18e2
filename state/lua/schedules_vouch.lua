#!lua flags=allow-oom
-- Lets ticks fire again, now that no schedule is in a version that was replaced.
-- ARGV: the run of Redis that was refilled.
redis.call('SET', keys.schedules_run, args.text())
notices.tell_dispatchers('schedules')
