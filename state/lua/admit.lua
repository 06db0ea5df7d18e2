#!lua flags=allow-oom
-- Takes in a partition's next messages, if they are indeed the next. A job that cannot run is
-- rejected, and never holds up the rest.
-- ARGV: project, queue, priority, bound, topic, partition, the offset expected; then for each
--       message: offset, timestamp, batch, fault, document, submission. With no topic nothing is
--       compared. With no queue, each document is an order to cancel.
-- Reply: {the next offset to admit, the timestamp of the message before it, 1 to pause}.

-- In a new run of Redis, cancels come after the results that workers repeat, and before any claim.
local CANCELS_LEAD_MS = 1500

local project = args.text()
local strand = {queue = args.text(), priority = args.text()}
local bound, topic, number, expected = args.number(), args.text(), args.number(), args.number()
local partition = topic .. ':' .. number

local function reject(message, job, record, cause)
    if job.id ~= '' and not record then
        local stand_in = records.new(project, job, args.now_ms)
        stand_in.digest = ''
        records.join(stand_in, message.batch)
        jobs.close(stand_in, 'invalid', -1, attempts.plain_ending(cause))
        events.job_ended(stand_in)
    elseif record and record.digest == job.digest then
        -- The dispatcher accepted what this worker cannot read: the two are of different versions.
        if record.stage == 'reserved' or record.stage == 'sent' then
            records.join(record, message.batch)
            jobs.fail(record, 'invalid', cause)
        elseif record.awaits_message then
            jobs.give_up_on_message(record)
        end
    elseif message.batch ~= '' then
        tallies.count_in_batch(project .. ':' .. message.batch, 'failed', 1)
    end
    outbox.add(project, 'rejected',
        {job.id, cause, topic, number, message.offset, message.document, job.trace})
end

-- A job that has a record has passed these tests at the dispatcher.
local function fault_of(message, job, record)
    if message.fault ~= '' then
        return message.fault
    elseif record then
        return record.digest ~= job.digest
            and 'id: "' .. job.id .. '" is taken by a job with another document'
    end
    local field, cause = places.refusal(project, job)
    return cause and field .. ': ' .. cause
end

-- A record that recovery brought back may be of an earlier job with this id.
local function holder(message, job)
    local record = records.holder(project, job.id)
    local is_past = record and records.is_final(record) and job.generation == 0
        and not record.awaits_message and message.sent_ms > record.finished_ms + args.retention_ms
    return not is_past and record or nil
end

local function make_record(message, job)
    local record = records.new(project, job, message.sent_ms)
    records.erase(record.name)
    return record
end

local function admit(message, job, record)
    if record.generation < job.generation then
        jobs.reopen(record, job.generation)
    end
    local has_changed = records.join(record, message.batch)
    local is_current = record.generation == job.generation
    if is_current and not records.is_final(record) and record.partition == '' then
        jobs.track(record, partition, topic ~= '' and message.offset or record.created_ms)
        has_changed = true
    end
    local was_awaited = is_current and record.awaits_message
    if is_current and jobs.note_sent(record) or was_awaited then
        jobs.see_message(record)
        has_changed = true
    end
    local template = catalog.pins(project, job, true)
    if is_current and (record.stage == 'reserved' or record.stage == 'sent') then
        return jobs.admit(record, job, template, message.document, message.sent_ms)
    elseif has_changed then
        records.update(record)
    end
    -- It was cancelled on its way here, or recovered. A retry by hand needs the document.
    if records.is_final(record) and record.stage ~= 'succeeded' then
        local packed = cmsgpack.pack({template, message.document})
        redis.call('SET', keys.document(record.name), packed, 'NX')
        records.keep(record.name, args.now_ms)
    elseif records.is_final(record) and was_awaited then
        records.keep(record.name, args.now_ms)
    end
end

-- The dispatcher holds back what Redis has no room for. What has no record yet waits in Kafka.
local function must_wait(message, job, record)
    local may_park = not record and job.delay_ms + job.run_at_ms > 0
        or job.gate[1] ~= ''
        and redis.call('EXISTS', keys.blocked(project .. ':' .. job.gate[1])) == 1
    return not record and server.is_full() or may_park and places.is_parking_full(project)
        or message.fault == '' and catalog.is_needed_by(job) and not catalog.is_current()
end

-- False if the message has to wait.
local function take(message, job)
    if topic ~= '' and strand.queue == '' then
        if server.run() and server.settling_ms() > CANCELS_LEAD_MS then
            return false
        end
        local is_read, cause = pcall(jobs.obey_cancel, project, message.document)
        if not is_read then
            reject(message, job, nil, 'not an order to cancel: ' .. tostring(cause))
        end
        return true
    end
    -- A pipeline's retry keeps what had succeeded, so it comes after the results and the cancels.
    if topic ~= '' and job.steps and job.generation > 0 and server.run()
        and server.settling_ms() > 0 then
        return false
    end
    local record = holder(message, job)
    if topic ~= '' and must_wait(message, job, record) then
        return false
    end
    local fault = fault_of(message, job, record)
    if fault then
        reject(message, job, record, fault)
    else
        admit(message, job, record or make_record(message, job))
    end
    return true
end

local offset, stamp = (redis.call('HGET', keys.offsets, partition) or '0:0'):match('(.*):(.*)')
offset, stamp = tonumber(offset), tonumber(stamp)

-- Until a worker has announced itself, no job can be judged.
local is_flowing = #sizes.of_workers() > 0 and catalog.has_project(project)
if is_flowing and offset == expected and args.remain() then
    while is_flowing and args.remain() do
        local message = {
            offset = args.number(),
            stamp = args.number(),
            batch = args.text(),
            fault = args.text(),
            document = args.text(),
        }
        message.sent_ms = message.stamp > 0 and math.min(message.stamp, args.now_ms) or args.now_ms
        is_flowing = take(message, args.submission())
        if is_flowing then
            offset, stamp = message.offset + 1, message.stamp
        end
    end
    if topic ~= '' then
        redis.call('HSET', keys.offsets, partition, string.format('%d:%d', offset, stamp))
    end
end
local is_full = strand.queue ~= ''
    and ((places.depth(places.strand(project, strand)) or 0) >= bound or outbox.is_full())
return {offset, stamp, (is_full or not is_flowing) and 1 or 0}
