-- Wake-up calls, sent when the script ends as one message a channel, with one subject a line.
local notices = {}

local function add(channel, subject)
    local subjects = memo.notices[channel] or {}
    memo.notices[channel] = subjects
    if not subjects[subject] then
        subjects[subject] = true
        table.insert(subjects, subject)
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
    for channel, subjects in pairs(memo.notices) do
        redis.call('PUBLISH', 'mf:' .. args.database .. ':' .. channel,
            table.concat(subjects, '\n'))
    end
end

return notices
