-- A job's record, and the changes that every script makes to it in the same way.
--
-- Its stage moves from "reserved" (the id is taken, Kafka has not answered) through "sent",
-- "ready" and "running" to "succeeded" or "failed". A lost attempt goes back to "ready".
local records = {}

local FORMAT = 1
local RESERVATION_MS = 10 * 60 * 1000

-- A record is packed as a list in this order, after its format. New fields go at the end.
local FIELDS = {
    'stage', 'digest', 'queue', 'labels', 'created_ms', 'started_ms', 'finished_ms', 'attempt',
    'reason', 'exit_code', 'token', 'losses', 'line', 'weight', 'batches',
}
local QUEUED = {reserved = true, sent = true, ready = true}

function records.state(record)
    return QUEUED[record.stage] and 'queued' or record.stage
end

function records.is_final(record)
    return record.finished_ms > 0
end

function records.is_admitted(record)
    return record.stage ~= 'reserved' and record.stage ~= 'sent'
end

local function identify(record, name)
    record.name = name
    record.project, record.id = name:match('^([^:]*):(.*)$')
    return record
end

function records.new(project, job)
    return identify({
        stage = 'reserved', digest = job.digest, queue = job.queue, labels = job.labels,
        created_ms = args.now_ms, started_ms = 0, finished_ms = 0, attempt = 0, reason = '',
        exit_code = -1, token = '', losses = 0, line = '', weight = 0, batches = {},
    }, project .. ':' .. job.id)
end

function records.load(name)
    local packed = redis.call('GET', keys.record(name))
    if not packed then
        return nil
    end
    local values, record = cmsgpack.unpack(packed), {}
    if values[1] > FORMAT then
        error('the record of job ' .. name .. ' was written by a newer mayfly')
    end
    for position, field in ipairs(FIELDS) do
        record[field] = values[position + 1]
    end
    return identify(record, name)
end

-- The record that holds this id, if any. An unreadable message has no digest and holds nothing,
-- so that its job can be sent again once it is mended.
function records.holder(project, id)
    local record = records.load(project .. ':' .. id)
    return record and record.digest ~= '' and record or nil
end

-- The record, if the attempt with this token may still change it.
function records.fenced(name, token)
    local record = records.load(name)
    return record and record.stage == 'running' and record.token == token and record or nil
end

function records.save(record)
    local values = {FORMAT}
    for position, field in ipairs(FIELDS) do
        values[position + 1] = record[field]
    end
    local key, packed = keys.record(record.name), cmsgpack.pack(values)
    if records.is_final(record) then
        redis.call('SET', key, packed, 'PX', args.retention_ms)
    elseif record.stage == 'reserved' then
        redis.call('SET', key, packed, 'PX', RESERVATION_MS)
    else
        redis.call('SET', key, packed)
    end
end

-- The time of creation tells this job from a later one that reuses its id.
local function add_to_index(key, record)
    redis.call('XADD', key, '*', 'id', record.id, 'created', record.created_ms)
end

-- The record that an index's entry stands for, unless it has expired.
function records.listed(project, entry)
    local record = records.load(project .. ':' .. entry[2][2])
    return record and record.created_ms == tonumber(entry[2][4]) and record or nil
end

function records.move(record, stage)
    if record.stage == 'reserved' then
        add_to_index(keys.index(record.project), record)
    end
    local before = records.state(record)
    record.stage = stage
    for _, batch in ipairs(record.batches) do
        batches.count(record.project .. ':' .. batch, before, -1)
        batches.count(record.project .. ':' .. batch, records.state(record), 1)
    end
end

function records.is_in(record, batch)
    for _, joined in ipairs(record.batches) do
        if joined == batch then
            return true
        end
    end
    return false
end

-- `batch` may be "". Says whether the record changed.
function records.join(record, batch)
    if batch == '' or records.is_in(record, batch) then
        return false
    end
    table.insert(record.batches, batch)
    batches.count(record.project .. ':' .. batch, records.state(record), 1)
    add_to_index(keys.batch_index(record.project .. ':' .. batch), record)
    return true
end

-- What stored_job_read() takes. `ending` is the value of the outcome's key, or nil to leave it out.
function records.view(record, ending)
    local view = {
        record.id, records.state(record), record.reason, record.exit_code, record.attempt,
        record.queue, record.labels, record.created_ms, record.started_ms, record.finished_ms,
        record.token,
    }
    for _, part in ipairs(ending or {}) do
        table.insert(view, part)
    end
    return view
end

function records.full_view(record)
    local packed = records.is_final(record) and redis.call('GET', keys.outcome(record.name))
    return records.view(record, packed and cmsgpack.unpack(packed) or nil)
end

-- Takes away the lease and the live logs.
function records.end_attempt(record)
    redis.call('ZREM', keys.leases, record.name)
    redis.call('DEL', keys.stdout(record.name), keys.stderr(record.name))
    notices.tell_dispatchers('job ' .. record.name)
end

-- Makes the job final. An empty reason is success.
function records.close(record, reason, exit_code, ending)
    records.end_attempt(record)
    records.move(record, reason == '' and 'succeeded' or 'failed')
    record.reason, record.exit_code, record.finished_ms = reason, exit_code, args.now_ms
    record.line = ''
    records.save(record)
    redis.call('DEL', keys.document(record.name))
    redis.call('SET', keys.outcome(record.name), cmsgpack.pack(ending), 'PX', args.retention_ms)
end

function records.finish(record, reason, exit_code, ending)
    records.close(record, reason, exit_code, ending)
    outbox.add(record.project, 'finished', records.view(record, ending))
end

-- The ending of a job that no worker saw to its end.
function records.ending(message)
    return {cmsgpack.pack({message = message}), '', ''}
end

return records
