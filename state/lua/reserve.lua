#!lua flags=allow-oom
-- Takes the ids of jobs that are about to be sent: all of them, or none.
-- ARGV: project, batch, submissions.
-- Reply: {"ok", for each job {"new", "unsent" or "known"; catalog.pins()}}, or
--        {error's kind, message, index, field}.
local MAX_BATCHES = 64

local project, batch = args.text(), args.text()
local is_full, counts = server.is_full(), tallies.of_project(project)
local room = counts.most_waiting == 0 and math.huge
    or counts.most_waiting - counts.waiting - records.count_reserved(project)

local function refusal(job, record)
    if record and record.digest ~= job.digest then
        return 'conflict', 'id', '"' .. job.id .. '" is taken by a job with another document'
    elseif record and batch ~= '' and #record.batches >= MAX_BATCHES
        and not records.is_in(record, batch) then
        return 'conflict', 'id', '"' .. job.id .. '" is already in ' .. MAX_BATCHES .. ' batches'
    elseif record and record.stage ~= 'reserved' then
        return nil
    elseif catalog.is_needed_by(job) and not catalog.is_current() then
        return 'unavailable', '', 'Redis has restarted, and is being refilled; try again'
    elseif record then
        local field, message = places.refusal(project, job)
        return message and 'invalid', field, message
    elseif room <= 0 then
        return 'over_quota', '', string.format(
            'the project may have %d jobs waiting; try later, or raise its quotas.waiting',
            counts.most_waiting)
    elseif #sizes.of_workers() == 0 then
        return 'unavailable', '', 'no worker has joined the fleet yet'
    elseif is_full then
        return 'unavailable', '', 'Redis is nearly full; try later, or give it more memory'
    elseif math.max(job.delay_ms, job.run_at_ms - args.now_ms) > 0
        and places.is_parking_full(project) then
        return 'unavailable', '', 'too many jobs are delayed; try later, or raise `parked`'
    end
    local field, message = places.refusal(project, job)
    return message and 'invalid', field, message
end

local reply, fresh = {'ok'}, {}
while args.remain() do
    local job = args.submission()
    local record = records.holder(project, job.id)
    local kind, field, message = refusal(job, record)
    if kind then
        return {kind, message, #reply - 1, field}
    end
    if not record then
        local new = records.new(project, job, args.now_ms)
        local due_ms = records.first_due_ms(new, job)
        new.due_ms = due_ms > args.now_ms and due_ms or 0
        new.holds_quota, room = counts.most_waiting > 0, room - 1
        table.insert(fresh, new)
    end
    table.insert(reply, {
        not record and 'new' or record.stage == 'reserved' and 'unsent' or 'known',
        catalog.pins(project, job, false),
    })
end

for _, record in ipairs(fresh) do
    redis.call('DEL', unpack(records.keys_of(record.name)))
    records.save(record)
end
return reply
