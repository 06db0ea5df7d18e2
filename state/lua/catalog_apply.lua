#!lua flags=allow-oom
-- Takes in a version that the object store has, unless there is a later one.
-- ARGV: kind, project, name, stamp, the JSON or "" for a deletion.
-- Reply: the stamp of the version that is of no more use, or 0.
local kind, project, name = args.text(), args.text(), args.text()
local stamp, json = args.number(), args.text()
local shelf = kind .. ':' .. project

local function set_quotas(quotas)
    redis.call('HSET', keys.counts(name), 'most_running', quotas.running or 0, 'most_waiting',
        quotas.waiting or 0, 'most_sandboxes', quotas.sandboxes or quotas.running or 0)
    places.open_queue(name, 'default')
    notices.tell_workers('topics')
end

local function clear_project()
    for _, owned in ipairs(catalog.KINDS_OF_A_PROJECT) do
        local its_shelf = owned .. ':' .. name
        redis.call('UNLINK', keys.catalog(its_shelf), keys.catalog_names(its_shelf))
    end
end

local earlier, earlier_json = catalog.get(shelf, name)
if earlier >= stamp or catalog.was_deleted(kind == 'project' and name or project) then
    return earlier == stamp and 0 or stamp
end

catalog.set(shelf, name, stamp, json)
redis.call('DEL', keys.creating(shelf .. ':' .. name))
if kind == 'project' and json ~= '' then
    local document = cjson.decode(json)
    set_quotas(document.quotas)
    hooks.set_default(name, document.webhook)
elseif kind == 'project' then
    clear_project()
    schedules.clear(name)
    hooks.set_default(name, nil)
end
if kind == 'schedule' then
    schedules.apply(project, name, math.floor(stamp / 1000), json, earlier_json or '')
elseif kind == 'sandbox' then
    lives.mirror(project, name, math.floor(stamp / 1000), json)
else
    notices.tell_dispatchers('catalog')
    notices.tell_workers('catalog')
end
return earlier
