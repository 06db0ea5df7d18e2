#!lua
-- Moves a partition's next messages into the ready set, if they are indeed the next. A job that
-- cannot run is rejected, and never holds up the rest.
-- ARGV: project, queue, bound, topic, partition, offset expected, offset to store, the last
--       message's timestamp; then for each message:
--       offset, batch, fault, document, submission. With no topic nothing is compared.
-- Reply: {the next offset to admit, the timestamp of the message before it, 1 to pause}.
local project, queue_name, bound = args.text(), args.text(), args.number()
local topic, partition = args.text(), args.number()
local expected, following, last_stamp = args.number(), args.number(), args.number()

local function reject(message, job, record, cause)
    if job.id ~= '' and not (record and record.digest ~= job.digest) then
        record = record or records.new(project, job)
        record.digest = ''
        records.close(record, 'invalid', -1, records.ending(cause))
    end
    if message.batch ~= '' then
        batches.count(project .. ':' .. message.batch, 'failed', 1)
    end
    outbox.add(project, 'rejected',
        {job.id, cause, topic, partition, message.offset, message.document})
end

-- A job that has a record has passed these tests at the dispatcher.
local function fault_of(job)
    local field, cause = sizes.misfit(job.size)
    if not field then
        field, cause = 'queue', queue.open(project, job.queue)
    end
    return cause and field .. ': ' .. cause
end

local function admit(message, job)
    local record = records.holder(project, job.id)
    local fault = message.fault ~= '' and message.fault or not record and fault_of(job)
    if fault then
        return reject(message, job, record, fault)
    elseif record and record.digest ~= job.digest then
        return reject(message, job, record,
            'id: "' .. job.id .. '" is taken by a job with another document')
    end
    record = record or records.new(project, job)
    local joined = records.join(record, message.batch)
    if not records.is_admitted(record) then
        local template = redis.call('HGET', keys.templates, job.template)
        queue.admit(record, job.size, template, message.document)
    elseif joined then
        records.save(record)
    end
end

local position = topic .. ':' .. partition
local offset, stamp = (redis.call('HGET', keys.offsets, position) or '0:0'):match('(.*):(.*)')
offset, stamp = tonumber(offset), tonumber(stamp)

-- Until a worker has announced itself to an empty Redis, no job can be judged.
if #sizes.of_workers() == 0 then
    return {offset, stamp, 1}
end

if offset == expected and args.remain() then
    while args.remain() do
        local message = {
            offset = args.number(),
            batch = args.text(),
            fault = args.text(),
            document = args.text(),
        }
        admit(message, args.submission())
    end
    if topic ~= '' then
        offset, stamp = following, last_stamp
        redis.call('HSET', keys.offsets, position, string.format('%d:%d', offset, stamp))
    end
end
local is_full = queue.depth(project, queue_name) >= bound or outbox.is_full()
return {offset, stamp, is_full and 1 or 0}
