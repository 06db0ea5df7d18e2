#!lua flags=no-writes
-- ARGV: project, id, the first attempt wanted.
-- Reply: {the next attempt to ask for or 0, the views of some that have ended}, or {}.
local MAX_BYTES = 1024 * 1024
local OUTCOME_IN_VIEW = 14

local record, first = records.visible(args.name()), args.number()
if not record then
    return {}
end

local views, bytes = {}, 0
local last = record.attempt - (record.stage == 'running' and 1 or 0)
for number = math.max(first, attempts.first_kept(record)), last do
    if bytes > MAX_BYTES then
        return {number, views}
    end
    local view = attempts.view(record, number)
    if view then
        table.insert(views, view)
        bytes = bytes + #view[OUTCOME_IN_VIEW]
    end
end
return {0, views}
