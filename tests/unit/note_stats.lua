#!lua
-- ARGV: the time, the change in waiting jobs; and if a job failed, its reason and its run's ms.
args.now_ms = args.number() -- luacheck: ignore
tallies.move_in_queue('p', 'q', nil, 'waiting', args.number())
if args.remain() then
    stats.count('p', args.text())
    stats.time('p', 'run', args.number())
end
