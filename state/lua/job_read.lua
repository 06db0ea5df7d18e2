#!lua flags=no-writes
-- ARGV: project, id; and perhaps the token of an attempt whose ending the caller has.
-- Reply: the job's view, or {}.
local record = records.visible(args.name())
if not record then
    return {}
elseif records.is_final(record) and record.token == args.text() then
    return records.view(record)
end
local obstacle = record.stage == 'ready' and sizes.obstacle(sizes.parse(record.line))
return records.view(record,
    obstacle and {cmsgpack.pack({message = obstacle})} or records.ending(record))
