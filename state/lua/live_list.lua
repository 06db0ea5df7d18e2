#!lua flags=allow-oom
-- ARGV: project or "" for all that are held, the id to start at or "", 1 for the past ones, 1 for
--       the oldest first.
-- Reply: {"ok", records, the id that the next page starts at or ""}, or that of
--        catalog.stale_reply().
local PAGE, PAGE_BYTES = 100, 1024 * 1024

local project, start, is_past, is_rising = args.text(), args.text(), args.flag(), args.flag()
if not catalog.is_current() then
    return catalog.stale_reply()
end

local index = is_past and keys.past_lives(project)
    or keys.lives(project ~= '' and project or lives.FLEET)
local first, last = is_rising and '-' or '+', is_rising and '+' or '-'
local ids = redis.call(is_rising and 'ZRANGEBYLEX' or 'ZREVRANGEBYLEX', index,
    start ~= '' and '[' .. start or first, last, 'LIMIT', 0, PAGE + 1)
local page, bytes = {}, 0
for position, id in ipairs(ids) do
    if position > PAGE or bytes > PAGE_BYTES then
        return {'ok', page, id}
    end
    local record = lives.load(id, project)
    if record and lives.is_past(record) == is_past then
        table.insert(page, lives.reply(record))
        bytes = bytes + #record.order
    end
end
return {'ok', page, ''}
