-- Every key. A job's or a batch's `name` is "PROJECT:ID"; a project's name holds no colon.
local keys = {
    lines = 'mf:lines', -- sorted set: the lines that hold jobs, by when each last had a turn
    depths = 'mf:depths', -- hash: "PROJECT:QUEUE" to the weight of its ready jobs
    leases = 'mf:leases', -- sorted set: running jobs, by when their lease ends
    offsets = 'mf:offsets', -- hash: "TOPIC:PARTITION" to "NEXT OFFSET:TIME OF THE ONE BEFORE"
    sizes = 'mf:sizes', -- sorted set: the sizes of workers, by when each was last seen
    templates = 'mf:templates', -- hash: a template's name to its digest
    outbox = 'mf:outbox', -- stream: events on their way to Kafka
    outbox_bytes = 'mf:outbox:bytes',
    outbox_holder = 'mf:outbox:holder',
}

-- Each of these is a function from a name to its key.
for kind, prefix in pairs({
    record = 'mf:j:', -- by job: see records.lua
    document = 'mf:d:', -- by job, from admission to the end: {template's digest, document}
    outcome = 'mf:o:', -- by job, once final: {outcome, end of stdout, end of stderr}
    stdout = 'mf:stdout:', -- by job, while it runs: see log_append.lua
    stderr = 'mf:stderr:',
    batch = 'mf:b:', -- by batch: hash of counts by state
    batch_index = 'mf:bi:', -- by batch: stream of its jobs
    index = 'mf:index:', -- by project: stream of its jobs
    queues = 'mf:queues:', -- by project: set of its queues
    line = 'mf:line:', -- by line: list of jobs
    held = 'mf:held:', -- by line: the worker that is making room for it
    claim = 'mf:claim:', -- by worker: its last claim
}) do
    keys[kind] = function(name)
        return prefix .. name
    end
end

return keys
