#!lua flags=allow-oom
-- Keeps the records of jobs that Kafka has taken, and puts the jobs in their batch.
-- ARGV: project, batch, ids.
local project, batch = args.text(), args.text()
local checked = {}

while args.remain() do
    local record = records.load(project .. ':' .. args.text())
    if record and record.stage == 'reserved' then
        records.move(record, 'sent')
        records.join(record, batch)
        records.save(record)
        -- A queue has a depth from its first admission on. Before that, its topic may be one that
        -- the workers have not seen.
        if not checked[record.queue] and not queue.is_known(project, record.queue) then
            notices.tell_workers('topics')
        end
        checked[record.queue] = true
    elseif record and records.join(record, batch) then
        records.save(record)
    end
end
