#!lua flags=allow-oom
-- Keeps the records of jobs that Kafka has taken, and puts the jobs in their batch.
-- ARGV: project, batch; then for each job: id, generation, priority.
local project, batch = args.text(), args.text()
local checked = {}

while args.remain() do
    local record = records.load(project .. ':' .. args.text())
    local generation, priority = args.number(), args.text()
    if record and record.stage == 'reserved' then
        records.move(record, 'sent')
        records.join(record, batch)
        records.save(record)
        -- Before a strand's first admission, its topic may be one that the workers have not seen.
        local strand = places.strand(project, {queue = record.queue, priority = priority})
        if not checked[strand] and not places.depth(strand) then
            notices.tell_workers('topics')
        end
        checked[strand] = true
    elseif record and record.generation < generation then
        jobs.reopen(record, generation)
    elseif record and records.join(record, batch) then
        records.update(record)
    end
end
