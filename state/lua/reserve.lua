#!lua flags=allow-oom
-- Checks jobs that are about to be sent, and takes their ids: all of them, or none. An id that was
-- just made up is taken only if a quota has to count it.
-- ARGV: project, batch, the document of a lone job that may have a head start or "", series.
-- Reply: {"ok", now; then for each series: a letter for each job ("n" if it is new, "u" if Kafka
--        may not have it yet, "k" if it is known), catalog.pins()}, or
--        {error's kind, message, index, field}.
local MAX_BATCHES = 64

local project, batch, document = args.text(), args.text(), args.text()
local counts = tallies.of_project(project)
local has_quota = counts.most_waiting > 0
local room = has_quota and counts.most_waiting - counts.waiting - records.count_reserved(project)
    or math.huge

local function conflict(record, digest)
    if record.digest ~= digest then
        return 'is taken by a job with another document'
    end
    return batch ~= '' and #record.batches >= MAX_BATCHES and not records.is_in(record, batch)
        and 'is already in ' .. MAX_BATCHES .. ' batches'
end

local function shortage(job)
    if #sizes.of_workers() == 0 then
        return 'no worker has joined the fleet yet'
    elseif server.is_full() then
        return 'Redis is nearly full; try later, or give it more memory'
    end
    return math.max(job.delay_ms, job.run_at_ms - args.now_ms) > 0
        and places.is_parking_full(project)
        and 'too many jobs are delayed; try later, or raise `parked`'
end

-- Whatever its id.
local function refusal(job, mark)
    local cause = catalog.is_needed_by(job) and not catalog.is_current()
        and 'Redis has restarted, and is being refilled; try again' or mark == 'n' and shortage(job)
    if cause then
        return 'unavailable', '', cause
    end
    local field, message = places.refusal(project, job)
    return message and 'invalid', field, message
end

local taken, to_hold = {}, {}

-- Returns the marks; or else nothing, the position at fault, and the error's kind, field and text.
local function judge(job, ids, digests)
    local holders = job.has_new_id and {} or records.load_all(project, ids)
    local needs_holding = not job.has_new_id or has_quota or document ~= ''
        or not records.outlast_a_submit()
    local marks, has_passed, new = {}, {k = true}, {job = job, ids = {}, digests = {}, stale = {}}
    for position, id in ipairs(ids) do
        local record = taken[id] or holders[position]
        if record and record.digest == '' then
            table.insert(new.stale, record.name) -- An unreadable message holds no id.
            record = nil
        end
        local mark = not record and 'n' or (record.stage == 'reserved' or record.is_unsent) and 'u'
            or 'k'
        local clash = record and conflict(record, digests[position])
        if clash then
            return nil, position, 'conflict', 'id', '"' .. id .. '" ' .. clash
        elseif not record and room <= 0 then
            return nil, position, 'over_quota', '', 'the project may have ' .. counts.most_waiting
                .. ' jobs waiting; try later, or raise its quotas.waiting'
        elseif not has_passed[mark] then
            local kind, field, message = refusal(job, mark)
            if kind then
                return nil, position, kind, field, message
            end
        end
        marks[position], has_passed[mark] = mark, true
        if not record and needs_holding then
            taken[id] = {stage = 'reserved', digest = digests[position], batches = {}}
            new.ids[#new.ids + 1], new.digests[#new.ids + 1] = id, digests[position]
            room = room - 1
        end
    end
    to_hold[#to_hold + 1] = new.ids[1] and new
    return table.concat(marks)
end

local reply, judged = {'ok', args.now_ms}, 0
while args.remain() do
    local job, ids, digests = args.series()
    local marks, position, kind, field, message = judge(job, ids, digests)
    if not marks then
        return {kind, message, judged + position - 1, field}
    end
    table.insert(reply, marks)
    table.insert(reply, catalog.pins(project, job, false))
    judged = judged + #ids
end

-- It passes no job that waits, and takes no room that admission would have had to look at.
local function can_have_head_start(job)
    return document ~= '' and job.delay_ms + job.run_at_ms == 0 and job.gate[1] == ''
        and places.depth(places.strand(project, job)) == 0 and not outbox.is_full()
        and catalog.has_project(project)
end

local function hold(job, ids, digests)
    job.id, job.digest = ids[1], digests[1]
    local model = records.new_submitted(project, job, args.now_ms)
    if can_have_head_start(job) then
        jobs.doubt_message(model)
        return jobs.admit(model, job, catalog.pins(project, job, true), document, args.now_ms)
    end
    model.holds_quota = has_quota
    records.reserve_all(model, ids, digests)
end

for _, new in ipairs(to_hold) do
    for _, name in ipairs(new.stale) do
        records.erase(name)
    end
    hold(new.job, new.ids, new.digests)
end
return reply
