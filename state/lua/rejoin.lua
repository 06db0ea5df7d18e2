#!lua flags=allow-oom
-- Claims again what a worker runs or has just run, for a Redis that may have forgotten it.
-- ARGV: lease in ms; then for each attempt: project, token, attempt, failures and claims so far,
--       age in ms, template's digest, document, submission.
local MAX_MISSED = 10

local lease_ms = args.number()

while args.remain() do
    local project, token, number, failures = args.text(), args.text(), args.number(), args.number()
    local claims, started_ms = args.number(), args.now_ms - args.number()
    local template, document = args.text(), args.text()
    local job = args.submission()
    local record = records.holder(project, job.id) or records.new(project, job, started_ms)
    local is_same = record.digest == job.digest
    if is_same and record.generation < job.generation then
        jobs.reopen(record, job.generation)
    end
    if is_same and record.generation == job.generation and not records.is_final(record) then
        -- It may have had a head start.
        if record.stage == 'reserved' and args.has_events and not records.is_part(record) then
            jobs.doubt_message(record)
        end
        if record.stage == 'reserved' or record.stage == 'sent' then
            jobs.admit(record, job, template, document, started_ms)
        end
        if record.claims < claims then
            -- Attempts between may be sent by other workers too late, and still belong on record.
            for missed = math.max(record.attempt + 1, number - MAX_MISSED), number - 1 do
                jobs.start(record, token .. '-' .. missed, missed, claims, lease_ms)
            end
            jobs.start(record, token, number, claims, lease_ms)
            record.failures, record.started_ms = failures, started_ms
            record.due_ms = math.min(record.due_ms, started_ms)
            records.save(record)
        elseif record.token == token then
            sets.add(keys.leases, args.now_ms + lease_ms, record.name)
        end
    end
end
