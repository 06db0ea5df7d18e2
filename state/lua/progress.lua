#!lua
-- Notes how far a running job says it has come.
-- ARGV: project, id, token, the progress as JSON.
local record, progress = records.fenced(args.name(), args.text()), args.text()
if record and record.progress ~= progress then
    record.progress = progress
    records.save(record)
    events.emit(record.project, 'job.progress',
        {id = record.id, attempt = record.attempt, progress = cjson.decode(progress)})
end
