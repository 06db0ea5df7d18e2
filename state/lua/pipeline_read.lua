#!lua flags=no-writes
-- ARGV: project, id.
-- Reply: {its view, with steps.summary() in place of a log's end; the names of its steps}, or {}.
local record = records.visible(args.name(), true)
if not record then
    return {}
end
local ending = records.ending(record) or {'', steps.summary(record), ''}
return {records.view(record, ending), record.steps}
