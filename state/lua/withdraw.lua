#!lua flags=allow-oom
-- Frees ids that were reserved for jobs that will not be sent after all.
-- ARGV: project, ids.
local project = args.text()

while args.remain() do
    local record = records.load(project .. ':' .. args.text())
    if record and record.stage == 'reserved' then
        records.end_reservation(record)
        redis.call('DEL', keys.record(record.name))
    end
end
