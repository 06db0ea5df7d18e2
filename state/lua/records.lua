-- A job's record: how it is packed, counted, listed and kept.
--
-- Its stage starts as "reserved" (the id is taken, Kafka has not answered) and then "sent". Once it
-- is admitted it moves among "parked" (until it is due), "ready", "blocked" (at its gate) and
-- "running", and ends as "succeeded", "failed" or "cancelled". A retry by hand makes it "sent".
-- A pipeline has such a record too, with the names of its `steps`. Once admitted it is "flowing".
local records = {}

local FORMAT = 1
local RESERVATION_MS = 10 * 60 * 1000

-- A record is packed as a list in this order, after its format. Defaults at the end are left out,
-- so what a job in Kafka needs comes first. New fields go last.
local FIELDS = {
    'stage', 'digest', 'queue', 'created_ms', 'position', 'batches', 'labels', 'sources', 'attempt',
    'token', 'started_ms', 'finished_ms', 'reason', 'exit_code', 'due_ms', 'line', 'bytes',
    'partition', 'generation', 'failures', 'losses', 'expires_ms', 'at_most_once', 'gate',
    'is_cancelled', 'claims', 'is_resuming', 'awaits_message', 'holds_quota', 'webhook',
    'steps', 'awaited_by', 'progress', 'lane_logs', 'trace',
}
local WITH_DEFAULTS = {
    __index = {
        labels = '', sources = '', attempt = 0, token = '', started_ms = 0, finished_ms = 0,
        reason = '', exit_code = -1, due_ms = 0, line = '', bytes = 0, partition = '',
        generation = 0, failures = 0, losses = 0, expires_ms = 0, at_most_once = false,
        gate = false, is_cancelled = false, claims = 0, is_resuming = false,
        awaits_message = false, holds_quota = false, webhook = '',
        steps = '', awaited_by = '', progress = '', lane_logs = '', trace = '',
    },
}

local KINDS = {
    sent = 'waiting', ready = 'waiting', blocked = 'waiting', parked = 'delayed',
    running = 'running', flowing = 'flowing',
}
local SHOWN = {
    running = 'running', flowing = 'running', succeeded = 'succeeded', failed = 'failed',
    cancelled = 'cancelled',
}

function records.state(record)
    return SHOWN[record.stage] or 'queued'
end

function records.is_final(record)
    return record.finished_ms > 0
end

function records.is_pipeline(record)
    return record.steps ~= ''
end

-- Whether it is one of a pipeline's jobs.
function records.is_part(record)
    return record.id:find('~', 1, true) ~= nil
end

-- From a submission's list, or another record's text.
local function step_names(steps)
    if type(steps) ~= 'table' then
        return steps
    end
    local names = {}
    for position, step in ipairs(steps) do
        names[position] = step.job.id
    end
    return table.concat(names, ' ')
end

local function identify(record, name)
    record.name = name
    record.project, record.id = name:match('^([^:]*):(.*)$')
    return setmetatable(record, WITH_DEFAULTS)
end

function records.new(project, job, created_ms)
    return identify({
        stage = 'reserved', digest = job.digest, queue = job.queue, created_ms = created_ms,
        position = 0, batches = {}, labels = job.labels, sources = job.sources,
        generation = job.generation, webhook = job.webhook, steps = step_names(job.steps),
        trace = job.trace,
    }, project .. ':' .. job.id)
end

-- The extra millisecond makes up for the part of one that `created_ms` leaves out.
function records.first_due_ms(record, job)
    return math.max(record.created_ms + job.delay_ms + math.min(job.delay_ms, 1), job.run_at_ms)
end

function records.unpack(name, packed)
    local values, record = cmsgpack.unpack(packed), {}
    if values[1] > FORMAT then
        error('the record of job ' .. name .. ' was written by a newer mayfly')
    end
    for position = 2, #values do
        record[FIELDS[position - 1]] = values[position]
    end
    return identify(record, name)
end

function records.pack(record)
    local values, last, defaults = {FORMAT}, #FIELDS, WITH_DEFAULTS.__index
    while record[FIELDS[last]] == defaults[FIELDS[last]] do
        last = last - 1
    end
    for position = 1, last do
        values[position + 1] = record[FIELDS[position]]
    end
    return cmsgpack.pack(values)
end

function records.load(name)
    local packed = redis.call('GET', keys.record(name))
    return packed and records.unpack(name, packed) or nil
end

-- As clients see it: a reservation is not a job yet, and nor is a pipeline.
function records.visible(name, as_pipeline)
    local record = records.load(name)
    return record and record.stage ~= 'reserved'
        and records.is_pipeline(record) == (as_pipeline or false) and record or nil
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

-- A final record needs records.keep() after this.
function records.save(record)
    if record.stage == 'reserved' then
        redis.call('SET', keys.record(record.name), records.pack(record), 'PX', RESERVATION_MS)
        if record.holds_quota then
            redis.call('ZADD', keys.reserved(record.project), args.now_ms + RESERVATION_MS,
                record.id)
        end
    else
        redis.call('SET', keys.record(record.name), records.pack(record))
    end
end

-- How many ids are reserved, in a project that has a quota of waiting jobs.
function records.count_reserved(project)
    redis.call('ZREMRANGEBYSCORE', keys.reserved(project), 0, args.now_ms)
    return redis.call('ZCARD', keys.reserved(project))
end

function records.end_reservation(record)
    if record.holds_quota then
        record.holds_quota = false
        redis.call('ZREM', keys.reserved(record.project), record.id)
    end
end

function records.keys_of(name)
    return {keys.record(name), keys.outcome(name), keys.document(name), keys.attempts(name)}
end

-- Lets all of a job expire a retention after `since_ms`; never if that is nil, or it is pinned.
function records.keep(name, since_ms)
    local expires = since_ms and redis.call('HEXISTS', keys.pins, name) == 0
    for _, key in ipairs(records.keys_of(name)) do
        if expires then
            redis.call('PEXPIREAT', key, since_ms + args.retention_ms)
        else
            redis.call('PERSIST', key)
        end
    end
end

-- A final job does not expire while it has pins. Call records.keep() after this.
function records.pin(name, change)
    if redis.call('HINCRBY', keys.pins, name, change) <= 0 then
        redis.call('HDEL', keys.pins, name)
    end
end

-- The jobs whose outputs are this one's inputs stay for as long as it is unfinished.
local function pin_sources(record, change)
    for id in record.sources:gmatch('%S+') do
        local name = record.project .. ':' .. id
        records.pin(name, change)
        local source = records.load(name)
        if source and records.is_final(source) then
            records.keep(name, source.finished_ms)
        end
    end
end

local function index_of(record)
    return listing.index(record.project, records.is_pipeline(record))
end

-- The record that an index's entry stands for, and not a later one that reuses the id.
function records.listed(index, entry)
    local record = records.load(index:match('^[^:]*') .. ':' .. entry[2][2])
    return record and record.position == listing.position_of(entry[1])
        and index_of(record) == index and record or nil
end

function records.move(record, stage)
    local was = record.stage
    records.end_reservation(record)
    if was == 'reserved' then
        listing.add(index_of(record), record)
    end
    if (KINDS[was] == nil) ~= (KINDS[stage] == nil) then
        pin_sources(record, KINDS[stage] and 1 or -1)
    end
    tallies.count_in_queue(record.project, record.queue, KINDS[was], -1)
    tallies.count_in_queue(record.project, record.queue, KINDS[stage], 1)
    local state = records.state(record)
    record.stage = stage
    if was ~= 'reserved' and records.state(record) == state then
        return
    end
    listing.set_state(index_of(record), record.position, records.state(record))
    for _, batch in ipairs(record.batches) do
        tallies.count_in_batch(record.project .. ':' .. batch, state, -1)
        tallies.count_in_batch(record.project .. ':' .. batch, records.state(record), 1)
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
    tallies.count_in_batch(record.project .. ':' .. batch, records.state(record), 1)
    if record.stage ~= 'reserved' then
        listing.join(index_of(record), record, batch)
    end
    return true
end

-- Saves a record of any stage, and leaves its expiry as it is.
function records.update(record)
    redis.call('SET', keys.record(record.name), records.pack(record), 'KEEPTTL')
end

-- What stored_job_read() takes. `ending` is the value of the outcome's key, or nil to leave it out.
function records.view(record, ending)
    local is_delayed = record.stage == 'parked'
        or record.stage == 'sent' and record.due_ms > args.now_ms
    return {
        record.id, records.state(record), record.reason, record.exit_code, record.attempt,
        record.queue, record.labels, record.created_ms, record.started_ms, record.finished_ms,
        is_delayed and record.due_ms or 0, record.token,
        record.stage == 'running' and record.progress or '', record.trace, unpack(ending or {}),
    }
end

function records.ending(record)
    local packed = records.is_final(record) and redis.call('GET', keys.outcome(record.name))
    return packed and cmsgpack.unpack(packed) or nil
end

return records
