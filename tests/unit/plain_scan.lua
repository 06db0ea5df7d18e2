#!lua flags=no-writes
-- What a listing must give, from every record and nothing of the index.
-- ARGV: project, batch, states, queue; then pieces that the labels' JSON must have.
-- Reply: the ids, each followed by a space.
local project, batch, states, queue = args.text(), args.text(), args.text(), args.text()
local pieces, found = {}, {}
while args.remain() do
    table.insert(pieces, args.text())
end

for _, key in ipairs(redis.call('KEYS', keys.record(project .. ':*'))) do
    local record = records.visible(key:sub(#keys.record('') + 1))
    local passes = record and (batch == '' or records.is_in(record, batch))
        and (states == '' or states:find(records.state(record)))
        and (queue == '' or record.queue == queue)
    for _, piece in ipairs(pieces) do
        passes = passes and record.labels:find(piece, 1, true)
    end
    found[#found + 1] = passes and record or nil
end

table.sort(found, function(one, other)
    return one.position > other.position
end)
for position, record in ipairs(found) do
    found[position] = record.id .. ' '
end
return table.concat(found)
