#!lua flags=no-writes
-- ARGV: project, source.
-- Reply: {{a batch's id, its sample}, ...}, newest first.
local project, source = args.text(), args.text()
local reply = {}

for _, id in ipairs(redis.call('ZREVRANGE', keys.bookmarks(project .. ':' .. source), 0, -1)) do
    local name = project .. ':' .. id
    local sample = redis.call('GET', keys.bookmark(name))
    if sample and redis.call('EXISTS', keys.batch(name)) == 1 then
        table.insert(reply, {id, sample})
    end
end
return reply
