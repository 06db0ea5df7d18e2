#!lua flags=allow-oom
-- ARGV: kind, project, the name to start after or "".
-- Reply: {"ok", the name to go on after or "", each JSON}, or that of catalog.stale_reply().
local MAX_NAMES, MAX_BYTES = 500, 1024 * 1024

if not catalog.is_current() then
    return catalog.stale_reply()
end

local shelf, after = args.name(), args.text()
local names = redis.call('ZRANGE', keys.catalog_names(shelf), '(' .. after, '+', 'BYLEX', 'LIMIT',
    0, MAX_NAMES + 1)
local page, bytes = {}, 0
for position, name in ipairs(names) do
    if position > MAX_NAMES or bytes > MAX_BYTES then
        return {'ok', names[position - 1], page}
    end
    page[position] = select(2, catalog.get(shelf, name))
    bytes = bytes + #page[position]
end
return {'ok', '', page}
