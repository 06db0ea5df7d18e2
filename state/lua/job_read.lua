#!lua flags=no-writes
-- ARGV: project, id.
-- Reply: the job's view, or {}.
local record = records.visible(args.name())
return record and records.view(record, records.ending(record)) or {}
