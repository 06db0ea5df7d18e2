#!lua flags=allow-oom
-- Says whether a change may be made, and gives it its place among the changes of that name.
-- ARGV: kind, project, name, "create", "put" or "delete", the most names of that kind.
-- Reply: {"ok", the stamp, 1 if the name exists}, {error's kind, message}, or that of
--        catalog.stale_reply().
local CREATING_MS = 15000

local kind, project, name = args.text(), args.text(), args.text()
local change, most = args.text(), args.number()
local shelf, subject = kind .. ':' .. project, kind .. ' "' .. name .. '"'
if not catalog.is_current() then
    return catalog.stale_reply()
end

local stamp, json = catalog.get(shelf, name)
if change == 'delete' and not json then
    return {'not_found', 'there is no ' .. subject}
elseif change == 'delete' and kind == 'project' and tallies.unfinished(name) > 0 then
    return {'conflict', subject .. ' has unfinished jobs; cancel them first'}
elseif change == 'delete' and kind == 'project' and redis.call('EXISTS', keys.lives(name)) == 1 then
    return {'conflict', subject .. ' has live or paused sandboxes; kill them first'}
elseif change == 'create' and json then
    return {'conflict', 'there is a ' .. subject .. ' already'}
elseif kind == 'project' and catalog.was_deleted(name) then
    return {'conflict', subject .. ' was deleted, and another of that name would see its jobs'}
elseif not json and redis.call('ZCARD', keys.catalog_names(shelf)) >= most then
    return {'invalid', 'there are ' .. most .. ' ' .. kind .. 's already, which is the limit'}
elseif not json and kind ~= 'key' and server.is_full() then
    return {'unavailable', 'Redis is nearly full; try later, or give it more memory'}
elseif change == 'create'
    and not redis.call('SET', keys.creating(shelf .. ':' .. name), 1, 'NX', 'PX', CREATING_MS) then
    return {'conflict', 'another request has just set about making ' .. subject}
end
return {'ok', math.max(args.now_us, stamp + 1), json and 1 or 0}
