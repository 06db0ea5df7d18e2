#!lua flags=no-writes
-- ARGV: project, id.
-- Reply: {the job's view, its batches, its document or ""}, or {}.
local record = records.visible(args.name())
if not record then
    return {}
end
local stored = redis.call('GET', keys.document(record.name))
return {records.view(record, records.ending(record)), record.batches,
    stored and cmsgpack.unpack(stored)[2] or ''}
