#!lua flags=allow-oom
-- Gives a Redis that has no fleet to one.
-- ARGV: the fleet's id, whether it has had a Redis before, project, paused queues.
-- Reply: the id that Redis then has.
local fleet, is_recovery, project = args.text(), args.flag(), args.text()

if redis.call('SET', keys.fleet, fleet, 'NX') then
    server.begin_run(is_recovery)
    places.open_queue(project, 'default')
    while args.remain() do
        local queue = args.text()
        places.open_queue(project, queue)
        redis.call('SADD', keys.paused, project .. ':' .. queue)
    end
end
return redis.call('GET', keys.fleet)
