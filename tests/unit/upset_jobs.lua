#!lua
-- Does to the jobs with numbers in a range what users and time do, where their state allows it.
-- ARGV: project, "cancel", "retry" or "expire", the first number, how many.
local project, deed, first, count = args.text(), args.text(), args.number(), args.number()

for number = first, first + count - 1 do
    local record = records.visible(project .. ':' .. number)
    local is_final = record and records.is_final(record)
    if deed == 'expire' and is_final then
        records.erase(record.name)
    elseif deed == 'retry' and is_final and record.stage ~= 'succeeded' then
        jobs.reopen(record, record.generation)
    elseif deed == 'cancel' and record and not is_final then
        jobs.cancel(record)
    end
end
