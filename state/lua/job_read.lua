#!lua flags=no-writes
-- ARGV: project, id.
-- Reply: the job's view, or {}.
local record = records.visible(args.name())
if not record then
    return {}
end
local obstacle = record.stage == 'ready' and sizes.obstacle(sizes.parse(record.line))
return records.view(record,
    obstacle and {cmsgpack.pack({message = obstacle})} or records.ending(record))
