#!lua flags=no-writes
-- ARGV: project, ids.
-- Reply: the views of the first jobs, or of all, without their logs; {} for one that is missing.
local MAX_BYTES = 1024 * 1024

local project, views, bytes = args.text(), {}, 0
while args.remain() and bytes < MAX_BYTES do
    local record = records.visible(project .. ':' .. args.text())
    local outcome = record and (records.ending(record) or {''})[1]
    table.insert(views, record and records.view(record, {outcome}) or {})
    bytes = bytes + #(outcome or '')
end
return views
