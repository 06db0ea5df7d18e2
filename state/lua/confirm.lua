#!lua flags=allow-oom
-- Makes records for the jobs that Kafka has taken, and puts the jobs in their batch.
-- ARGV: project, batch, series.
local project, batch = args.text(), args.text()

-- A worker may have been quicker. Past a reservation's time, the job may even have come and gone.
local function lacks_record(job, digest, record)
    if record then
        return job.accepted_ms > 0 and record.stage == 'reserved' and record.digest == digest
    end
    return args.now_ms < job.accepted_ms + math.min(records.RESERVATION_MS, args.retention_ms)
end

local function follow_up(job, record)
    if record.generation < job.generation then
        return jobs.reopen(record, job.generation)
    end
    local has_joined = records.join(record, batch)
    local was_unsent = job.accepted_ms > 0 and jobs.note_sent(record)
    if was_unsent and not record.awaits_message then
        jobs.await_message(record)
        records.keep(record.name, nil)
    end
    if was_unsent or has_joined then
        records.update(record)
    end
end

local function confirm(job, ids, digests)
    local holders, new_ids, new_digests, is_seen = records.load_all(project, ids), {}, {}, {}
    for position, id in ipairs(ids) do
        local record, digest = holders[position], digests[position]
        if not is_seen[id] and lacks_record(job, digest, record) then
            new_ids[#new_ids + 1], new_digests[#new_ids + 1] = id, digest
            if record then
                records.end_reservation(record)
            end
        elseif not is_seen[id] and record and record.digest == digest then
            follow_up(job, record)
        end
        is_seen[id] = not job.has_new_id or nil
    end
    if new_ids[1] then
        local model = records.new_submitted(project, job, job.accepted_ms)
        model.batches[1] = batch ~= '' and batch or nil
        places.open_queue(project, job.queue) -- Redis may have lost that since.
        records.send_all(model, new_ids, new_digests)
        -- Before a strand's first admission, its topic may be one that the workers have not seen.
        if not places.depth(places.strand(project, job)) then
            notices.tell_workers('topics')
        end
    end
end

while args.remain() do
    confirm(args.series())
end
