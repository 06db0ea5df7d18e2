#!lua flags=no-writes
-- ARGV: project, id.
-- Reply: the job's view, or {}.
local record = records.load(args.name())
return record and record.stage ~= 'reserved' and records.full_view(record) or {}
