-- The turns in a job's life.
local jobs = {}

-- A job that takes its workers down with it must not do so for ever.
local MAX_LOSSES = 3

-- Takes the job out of its place, or its attempt's lease, live logs and progress away.
local function detach(record)
    if record.stage ~= 'running' then
        return places.take(record)
    end
    sets.remove(keys.leases, record.name)
    attempts.drop_live(record)
    notices.tell_dispatchers('log ' .. record.name)
    gates.leave(record)
end

local function stop_tracking(record)
    if record.partition ~= '' then
        sets.remove(keys.open(record.partition), record.name)
        record.partition = ''
    end
end

-- Keeps the job's message in Kafka until the job has ended. The caller saves the record.
function jobs.track(record, partition, offset)
    record.partition = partition
    sets.add(keys.open(partition), offset, record.name)
end

-- If a final job or pipeline is a schedule's run, notes when that last ended so.
function jobs.note_for_schedule(record)
    local name = record.labels ~= '' and record.labels:match('"schedule":"([^"]*)"')
    if name and record.stage ~= 'cancelled' and record.id:match('^(.*)%-[%d.]+$') == name
        and redis.call('HEXISTS', keys.schedules(record.project), name) == 1 then
        redis.call('ZADD', keys.schedule_endings(record.project), 'GT', record.finished_ms,
            record.stage .. ' ' .. name)
    end
end

-- With no record, a message that is still in Kafka would be taken for a new job. The caller saves
-- the record, as in the next.
function jobs.await_message(record)
    if not record.awaits_message then
        record.awaits_message = true
        records.pin(record.name, 1)
    end
end

-- Kafka may not have the job yet, or ever. Until it is known to, a repeated submit sends it again.
function jobs.doubt_message(record)
    record.is_unsent = true
    jobs.await_message(record)
    places.set_timer('unsent ' .. record.name, args.now_ms + records.RESERVATION_MS)
end

-- Makes the job final, with no event. An empty reason is success, unless it was cancelled.
-- Returns its record, packed.
function jobs.close(record, reason, exit_code, ending)
    if record.is_cancelled and (record.stage == 'sent' or record.stage == 'reserved')
        and not records.is_part(record) then
        jobs.await_message(record)
    end
    detach(record)
    stop_tracking(record)
    local stage = record.is_cancelled and 'cancelled' or reason == '' and 'succeeded' or 'failed'
    records.move(record, stage)
    record.reason, record.exit_code = stage == 'failed' and reason or '', exit_code
    if not records.is_pipeline(record) then
        stats.count(record.project, stage)
        stats.count(record.project, record.reason)
    end
    record.finished_ms = record.ended_ms or args.now_ms -- Only finish.lua knows of an earlier time.
    record.due_ms, record.line, record.bytes = 0, '', 0
    local packed = records.seal(record, ending)
    notices.tell_dispatchers('job ' .. record.name)
    jobs.note_for_schedule(record)
    if record.awaited_by ~= '' then
        redis.call('ZADD', keys.schedules_due(record.project), 'LT', args.now_ms, record.awaited_by)
        redis.call('ZADD', keys.schedules_turns, 'LT', args.now_ms, record.project)
        notices.tell_dispatchers('schedules')
    end
    return packed
end

-- The caller saves the record, and sets its expiry.
function jobs.see_message(record)
    if record.awaits_message then
        record.awaits_message = false
        records.pin(record.name, -1)
    end
end

-- Ends that doubt. Says whether the record changed.
function jobs.note_sent(record)
    if not record.is_unsent then
        return false
    end
    record.is_unsent = false
    redis.call('ZREM', keys.timers, 'unsent ' .. record.name)
    return true
end

function jobs.finish(record, reason, exit_code, ending)
    local packed = jobs.close(record, reason, exit_code, ending)
    outbox.add(record.project, 'finished', {record.id, packed, ending})
    if records.is_pipeline(record) then
        events.pipeline_ended(record, ending)
    else
        events.job_ended(record)
    end
    if records.is_part(record) then
        table.insert(memo.news, {'end', record})
    elseif records.is_pipeline(record) then
        table.insert(memo.news, {'go on', record}) -- A retry may end before it has started.
    end
end

-- For a job that is not running.
function jobs.fail(record, reason, message)
    jobs.finish(record, reason, -1, attempts.plain_ending(message))
end

-- An attempt that takes the place of a lost one has started in time.
function jobs.has_expired(record, at_ms)
    return record.expires_ms > 0 and not record.is_resuming and at_ms >= record.expires_ms
end

-- After a loss of data a pipeline may have jobs that it does not know it has released, and that its
-- cancel or its retry therefore misses. Such a one must not start.
function jobs.is_stray(record)
    local label, name, step = record.name:match('^(([^~]*)~([^~]*))')
    local pipeline = redis.call('SISMEMBER', keys.open_parts(label), record.name) == 0
        and records.load(name)
    if not pipeline or pipeline.generation < record.generation then
        return false
    end
    local packed = redis.call('HGET', keys.flow(pipeline.name), 'step ' .. step)
    return records.is_final(pipeline) or pipeline.generation > record.generation
        or pipeline.is_cancelled and packed and not cmsgpack.unpack(packed).always
end

function jobs.expire(record)
    jobs.fail(record, 'expired', 'it did not start in time; raise expires')
end

local function shelve(record, reason, exit_code, ending)
    local as = {stage = 'failed', reason = reason, exit_code = exit_code, finished_ms = args.now_ms}
    attempts.shelve(record, as, ending)
    detach(record)
end

-- `pause_ms` is how long until the job is tried again, or negative if it is not.
function jobs.end_attempt(record, reason, exit_code, ending, pause_ms)
    local due_ms = args.now_ms + pause_ms
    record.is_resuming = false
    if pause_ms < 0 or record.is_cancelled or jobs.has_expired(record, due_ms) then
        return jobs.finish(record, reason, exit_code, ending)
    end
    shelve(record, reason, exit_code, ending)
    stats.count(record.project, 'retried')
    record.failures, record.due_ms = record.failures + 1, due_ms
    places.put(record)
end

-- `counts` unless the worker handed the job back in good order.
function jobs.lose(record, cause, counts)
    record.losses = record.losses + (counts and 1 or 0)
    if record.losses >= MAX_LOSSES then
        cause = string.format('lost its worker %d times; last: %s', record.losses, cause)
    end
    local ending = attempts.lost_ending(record, cause)
    if record.losses >= MAX_LOSSES or record.at_most_once or record.is_cancelled then
        return jobs.finish(record, 'worker_lost', -1, ending)
    end
    shelve(record, 'worker_lost', -1, ending)
    stats.count(record.project, 'retried')
    record.is_resuming = true
    places.put(record)
end

-- For an attempt that never started its command, and so is not on record.
function jobs.give_back(record, pause_ms)
    record.attempt, record.token, record.started_ms = record.attempt - 1, '', 0
    if record.is_cancelled then
        return jobs.fail(record, '', 'cancelled')
    end
    detach(record)
    record.due_ms = pause_ms > 0 and args.now_ms + pause_ms or record.due_ms
    places.put(record)
end

-- Takes the job out of wherever it is. An attempt that it has is put on record.
local function uproot(record)
    if record.stage == 'running' then
        shelve(record, 'worker_lost', -1, attempts.lost_ending(record, 'Redis lost its result'))
    else
        detach(record)
    end
end

-- `claims` counts every claim of the job, and `number` only those that are attempts.
function jobs.start(record, token, number, claims, lease_ms)
    uproot(record)
    records.move(record, 'running')
    record.token, record.attempt, record.started_ms = token, number, args.now_ms
    record.claims = claims
    records.save(record)
    sets.add(keys.leases, args.now_ms + lease_ms, record.name)
    gates.enter(record)
end

function jobs.cancel(record)
    record.is_cancelled = true
    if record.stage == 'running' then
        records.save(record)
        notices.tell_workers('cancel')
    elseif record.stage == 'flowing' then
        records.save(record)
        table.insert(memo.news, {'cancel', record})
    else
        jobs.fail(record, '', 'cancelled')
    end
end

-- A retry by hand. The job is final, unless Redis has lost its last seconds.
function jobs.reopen(record, generation)
    if records.is_final(record) and record.token ~= '' then
        attempts.shelve(record, {}, records.ending(record))
    end
    uproot(record)
    jobs.note_sent(record)
    jobs.see_message(record)
    stop_tracking(record)
    records.move(record, 'sent')
    record.generation, record.failures, record.losses = generation, 0, 0
    record.reason, record.exit_code, record.finished_ms = '', -1, 0
    record.is_cancelled, record.is_resuming, record.expires_ms = false, false, 0
    records.save(record)
    redis.call('DEL', keys.outcome(record.name))
    records.keep(record.name, nil)
end

-- Gives a job that was sent its place. `sent_ms` matters for a retry by hand, which has no delay.
function jobs.admit(record, job, template, document, sent_ms)
    redis.call('SET', keys.document(record.name), cmsgpack.pack({template, document}))
    if job.steps then
        records.move(record, 'flowing')
        record.started_ms = args.now_ms
        records.save(record)
        return table.insert(memo.news, {'start', record, job.steps, template})
    end
    record.due_ms = record.generation > 0 and sent_ms or records.first_due_ms(record, job)
    local since_ms = record.generation == 0 and job.run_at_ms > 0 and job.run_at_ms or record.due_ms
    record.expires_ms = job.expires_ms > 0 and since_ms + job.expires_ms or 0
    record.at_most_once, record.gate = job.at_most_once, job.gate[1] ~= '' and job.gate
    record.line = places.line_for(record.project, job)
    record.bytes = #document
    places.put(record)
end

-- Lets the record expire though no message of the job has been admitted.
function jobs.give_up_on_message(record)
    jobs.see_message(record)
    records.update(record)
    records.keep(record.name, records.is_final(record) and args.now_ms or nil)
end

-- `order` is what prepare.lua made. It may be applied many times, and after a loss of data.
function jobs.obey_cancel(project, order)
    local id, packed = cmsgpack.unpack(order)
    local named = records.unpack(project .. ':' .. id, packed)
    local record = records.holder(project, id) or records.new(project, named, named.created_ms)
    if record.digest ~= named.digest
        or record.created_ms > named.created_ms + args.retention_ms then
        return -- Another job has the id by now.
    end
    if named.is_unsent and record.stage == 'reserved' then
        jobs.doubt_message(record)
    end
    if record.generation < named.generation then
        jobs.reopen(record, named.generation)
    end
    if record.generation ~= named.generation or records.is_final(record) then
        return
    elseif named.stage == 'flowing' and record.stage ~= 'flowing' then
        -- Redis forgot that the pipeline had started. Its message is to come, and has steps to run.
        record.is_cancelled = true
        records.move(record, 'sent')
        return records.save(record)
    end
    jobs.cancel(record)
end

-- Acts on up to `most` timers. Returns the ms until the next, or -1 if there is none.
function jobs.run_timers(most)
    for _ = 1, most do
        local timer, at_ms = unpack(redis.call('ZRANGE', keys.timers, 0, 0, 'WITHSCORES'))
        if not timer or tonumber(at_ms) > args.now_ms then
            return timer and at_ms - args.now_ms or -1
        end
        redis.call('ZREM', keys.timers, timer)
        local kind, name = timer:match('^(%a+) (.*)$')
        local record = kind ~= 'gate' and records.load(name)
        if kind == 'gate' then
            gates.wake(name)
        elseif record and kind == 'flow' then
            table.insert(memo.news, {'go on', record})
        elseif record and kind == 'unsent' then
            jobs.give_up_on_message(record)
        elseif record and kind == 'expiry' then
            jobs.expire(record)
        elseif record then
            places.take(record)
            places.put(record)
        end
    end
    return 0
end

return jobs
