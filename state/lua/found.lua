#!lua flags=allow-oom
-- Gives a Redis that has no fleet to one.
-- ARGV: the fleet's id, whether it has had a Redis before; then each paused project and queue.
-- Reply: the id that Redis then has.
local fleet, is_recovery = args.text(), args.flag()

if redis.call('SET', keys.fleet, fleet, 'NX') then
    local run = server.begin_run(is_recovery)
    redis.call('MSET', keys.catalog_run, run, keys.schedules_run, run)
    notices.tell_dispatchers('schedules')
    places.open_queue('default', 'default')
    while args.remain() do
        local project, queue = args.text(), args.text()
        places.open_queue(project, queue)
        redis.call('SADD', keys.paused, project .. ':' .. queue)
    end
end
return redis.call('GET', keys.fleet)
