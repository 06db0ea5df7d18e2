#!lua flags=allow-oom
-- Takes a worker's word for how one of its sandboxes stands. Safe to repeat, and restores what
-- Redis has forgotten.
-- ARGV: project, id, worker, generation, order, template, when it was created, state, ms since it
--       started, ms that are left, reason, message.
-- Reply: 1, or 0 if the sandbox is no longer this worker's to run.
local project, id, worker, generation = args.text(), args.text(), args.text(), args.number()
local order, template, created_ms = args.text(), args.text(), args.number()
local state, age_ms, left_ms = args.text(), args.number(), args.number()
local reason, message = args.text(), args.text()

local record = lives.load(id, project)
if record and not (record.generation == generation and record.worker == worker)
    and (record.generation >= generation or record.state == 'ended') then
    return 0
end
record = record or lives.new(id, project, order, template)
record.generation, record.order, record.created_ms = generation, order, created_ms
if state == 'ended' or state == 'lost' then
    lives.stop(record, state, reason, message)
    return 1
end
if state ~= 'starting' then
    local has_started = record.state == 'running' or record.state == 'pausing'
    record.started_ms = has_started and record.started_ms or args.now_ms - age_ms
    record.expires_ms, record.stopped_ms = args.now_ms + left_ms, 0
    record.reason = state == 'running' and reason or ''
    record.message = state == 'running' and message or ''
end
record.state, record.worker = state, worker
lives.save(record)
return 1
