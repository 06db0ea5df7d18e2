#!lua flags=allow-oom
-- Judges versions that the object store has.
-- ARGV: a run in which the catalog is now current, or ""; whether every older version is known to
--       be gone from the store; then for each version: kind, project, name, stamp.
-- Reply: for each "missing", "held", "dead", or "lapsed" for a deletion that need not be kept.
local DELETION_KEPT_US = 24 * 3600 * 1000000

local run, is_alone = args.text(), args.flag()
if run ~= '' then
    redis.call('SET', keys.catalog_run, run)
    redis.call('DEL', keys.catalog_turn)
    notices.tell_workers('catalog')
end

local function judge(kind, project, name, stamp)
    local shelf = kind .. ':' .. project
    local held, json = catalog.get(shelf, name)
    if held > stamp or catalog.was_deleted(project) then
        return 'dead'
    elseif held < stamp then
        return 'missing'
    elseif json or kind == 'project' or stamp > args.now_us - DELETION_KEPT_US then
        return 'held'
    elseif is_alone then
        redis.call('HDEL', keys.catalog(shelf), name)
        return 'dead'
    end
    return 'lapsed'
end

local reply = {}
while args.remain() do
    table.insert(reply, judge(args.text(), args.text(), args.text(), args.number()))
end
return reply
