-- Wake-up calls, sent when the script ends as one message a channel, with one subject a line.
local notices = {}
local subjects = {dispatchers = {}, workers = {}}
local seen = {}

local function add(channel, subject)
    if not seen[channel .. subject] then
        seen[channel .. subject] = true
        table.insert(subjects[channel], subject)
    end
end

-- "job NAME" (it is final, or starts again), "log NAME", "batch NAME", "outbox", "catalog",
-- "events PROJECT", "webhooks", "schedules" or "sandbox ID".
function notices.tell_dispatchers(subject)
    add('dispatchers', subject)
end

-- "ready" (there is a job to claim, or an earlier timer), "room" (a full queue can admit again),
-- "cancel" (a running job is to stop), "topics" or "catalog".
function notices.tell_workers(subject)
    add('workers', subject)
end

function notices.flush()
    for channel, list in pairs(subjects) do
        if #list > 0 then
            local name = 'mf:' .. args.database .. ':' .. channel
            redis.call('PUBLISH', name, table.concat(list, '\n'))
        end
    end
end

return notices
