#!lua flags=no-writes
-- ARGV: project, id, the first line wanted, the most lines.
-- Reply: {"ok", the status, the note, the lines}, or an error's code and message.
local name, first, most = args.name(), args.number(), args.number()
local status, note = builds.read(name)
if status == '' then
    return builds.ABSENT
end
return {'ok', status, note, redis.call('LRANGE', keys.build_log(name), first, first + most - 1)}
