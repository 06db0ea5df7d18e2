#!lua flags=allow-oom
-- Ends attempts. One whose token no longer holds its job changes nothing, and so nor does a repeat.
-- ARGV: for each attempt: project, id, token, and one of
--       "finished", reason, exit code, outcome, end of stdout, end of stderr
--       "lost", cause
--       "unstarted"
while args.remain() do
    local record, verdict = records.fenced(args.name(), args.text()), args.text()
    if verdict == 'finished' then
        local reason, exit_code = args.text(), args.number()
        local ending = {args.text(), args.text(), args.text()}
        if record then
            records.finish(record, reason, exit_code, ending)
        end
    elseif verdict == 'lost' then
        local cause = args.text()
        if record then
            queue.lose(record, cause)
        end
    elseif record then
        queue.give_back(record)
    end
end
