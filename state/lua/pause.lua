#!lua flags=allow-oom
-- ARGV: project, queue, 1 to pause it or 0 to resume it.
-- Reply: why that cannot be done, or "".
local project, queue, pauses = args.text(), args.text(), args.flag()

local refusal = pauses and places.open_queue(project, queue)
if refusal then
    return refusal
end
redis.call(pauses and 'SADD' or 'SREM', keys.paused, project .. ':' .. queue)
notices.tell_workers('ready')
return ''
