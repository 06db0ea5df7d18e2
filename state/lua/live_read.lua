#!lua flags=allow-oom
-- ARGV: project or "" for any, id, 1 to kill it.
-- Reply: {"ok", the record as it was}, {"not_found", message}, or that of catalog.stale_reply().
local project, id, kills = args.text(), args.text(), args.flag()

local record = lives.load(id, project)
-- Unless it runs, the catalog may know of a pause that Redis has forgotten.
if (kills or not record or not lives.is_held(record)) and not catalog.is_current() then
    return catalog.stale_reply()
elseif not record then
    return lives.not_found(id)
end
local reply = lives.reply(record)
if kills and record.state ~= 'ended' then
    lives.stop(record, 'ended', 'killed', 'it was killed')
end
return {'ok', reply}
