#!lua flags=allow-oom
-- Ends attempts. One whose token no longer holds its job changes nothing, and so nor does a repeat.
-- ARGV: for each attempt: project, id, token, verdict, whether it was cancelled, the ms until the
--       job's next try or -1, the reason or the cause, exit code, outcome, the two logs' ends,
--       the digest of its work if that is to be cached, the ms from its claim to its start, and
--       those since its end.
while args.remain() do
    local record, verdict = records.fenced(args.name(), args.text()), args.text()
    if args.flag() and record then
        record.is_cancelled = true
    end
    local pause_ms, why, exit_code = args.number(), args.text(), args.number()
    local ending = {args.text(), args.text(), args.text()}
    local work, ahead_ms, ago_ms = args.text(), args.number(), args.number()
    if record and verdict == 'finished' then
        record.started_ms = math.min(record.started_ms + ahead_ms, args.now_ms)
        record.ended_ms = math.max(args.now_ms - ago_ms, record.started_ms)
        stats.time(record.project, 'run', record.ended_ms - record.started_ms)
        jobs.end_attempt(record, why, exit_code, ending, pause_ms)
        if work ~= '' and record.stage == 'succeeded' then
            redis.call('SET', keys.cache(record.project .. ':' .. work),
                record.name .. ' ' .. record.token, 'PX', args.retention_ms)
        end
    elseif record and verdict == 'unstarted' then
        jobs.give_back(record, pause_ms)
    elseif record then
        jobs.lose(record, why, verdict == 'lost')
    end
end
