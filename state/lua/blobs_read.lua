#!lua flags=no-writes
-- ARGV: project, digests.
-- Reply: for each what blob_note.lua was told, or nil.
local project, wanted = args.text(), {}
while args.remain() do
    table.insert(wanted, keys.blob(project .. ':' .. args.text()))
end
return redis.call('MGET', unpack(wanted))
