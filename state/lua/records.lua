-- A job's record: how it is packed, counted, listed and kept.
--
-- Its stage starts as "reserved" (Kafka has not answered; see reserve.lua) and then "sent". Once it
-- is admitted it moves among "parked" (until it is due), "ready", "blocked" (at its gate) and
-- "running", and ends as "succeeded", "failed" or "cancelled". A retry by hand makes it "sent".
-- A pipeline has such a record too, with the names of its `steps`. Once admitted it is "flowing".
local records = {}

local FORMAT = 1
records.RESERVATION_MS = 10 * 60 * 1000

-- A record is packed as a list in this order, after its format. Defaults at the end are left out,
-- so what a job in Kafka needs comes first. New fields go last.
local FIELDS = {
    'stage', 'digest', 'queue', 'created_ms', 'position', 'batches', 'labels', 'sources', 'attempt',
    'token', 'started_ms', 'finished_ms', 'reason', 'exit_code', 'due_ms', 'line', 'bytes',
    'partition', 'generation', 'failures', 'losses', 'expires_ms', 'at_most_once', 'gate',
    'is_cancelled', 'claims', 'is_resuming', 'awaits_message', 'holds_quota', 'webhook',
    'steps', 'awaited_by', 'progress', 'lane_logs', 'trace', 'is_unsent',
}
local DIGEST_AT, POSITION_AT = 3, 6
local DEFAULTS = {
    labels = '', sources = '', attempt = 0, token = '', started_ms = 0, finished_ms = 0,
    reason = '', exit_code = -1, due_ms = 0, line = '', bytes = 0, partition = '',
    generation = 0, failures = 0, losses = 0, expires_ms = 0, at_most_once = false,
    gate = false, is_cancelled = false, claims = 0, is_resuming = false,
    awaits_message = false, holds_quota = false, webhook = '',
    steps = '', awaited_by = '', progress = '', lane_logs = '', trace = '', is_unsent = false,
}
local WITH_DEFAULTS = {__index = DEFAULTS}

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

function records.new(project, job, created_ms)
    return setmetatable({
        name = project .. ':' .. job.id, project = project, id = job.id,
        stage = 'reserved', digest = job.digest, queue = job.queue, created_ms = created_ms,
        position = -1, batches = {}, labels = job.labels, sources = job.sources,
        generation = job.generation, webhook = job.webhook, steps = step_names(job.steps),
        trace = job.trace,
    }, WITH_DEFAULTS)
end

-- The extra millisecond makes up for the part of one that `created_ms` leaves out.
function records.first_due_ms(record, job)
    return math.max(record.created_ms + job.delay_ms + math.min(job.delay_ms, 1), job.run_at_ms)
end

-- A new one that shows its delay while the job is still in Kafka.
function records.new_submitted(project, job, created_ms)
    local record = records.new(project, job, created_ms)
    local due_ms = records.first_due_ms(record, job)
    record.due_ms = due_ms > created_ms and due_ms or 0
    return record
end

function records.unpack(name, packed)
    local values, colon = cmsgpack.unpack(packed), name:find(':', 1, true)
    if values[1] > FORMAT then
        error('the record of job ' .. name .. ' was written by a newer mayfly')
    end
    -- With this many fields from the start, the table need not grow as it is filled.
    local record = {
        name = name, project = name:sub(1, colon - 1), id = name:sub(colon + 1), stage = '',
        digest = '', queue = '', created_ms = 0, position = 0, batches = false, attempt = 0,
        token = '', started_ms = 0, finished_ms = 0, due_ms = 0, line = '', bytes = 0,
        partition = '',
    }
    for position = 2, math.min(#values, #FIELDS + 1) do
        record[FIELDS[position - 1]] = values[position]
    end
    return setmetatable(record, WITH_DEFAULTS)
end

local function values_of(record)
    local last = #FIELDS
    while record[FIELDS[last]] == DEFAULTS[FIELDS[last]] do
        last = last - 1
    end
    local values = {FORMAT, unpack(FIELDS, 1, last)}
    for position = 2, last + 1 do
        values[position] = record[values[position]]
    end
    return values
end

function records.pack(record)
    return cmsgpack.pack(values_of(record))
end

function records.load(name)
    local packed = redis.call('GET', keys.record(name))
    return packed and records.unpack(name, packed) or nil
end

-- For each id its record, or false.
function records.load_all(project, ids)
    local prefix, found = keys.record(project .. ':'), {unpack(ids)}
    for position, id in ipairs(ids) do
        found[position] = prefix .. id
    end
    found = redis.call('MGET', unpack(found))
    for position = 1, #found do
        local packed = found[position]
        found[position] = packed and records.unpack(project .. ':' .. ids[position], packed)
    end
    return found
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

-- For a record that is past its reservation. A final one needs records.keep() after this.
function records.save(record)
    redis.call('SET', keys.record(record.name), records.pack(record))
end

-- A job whose id is new needs no reservation, if its record is sure to be there for the confirm.
function records.outlast_a_submit()
    return args.retention_ms >= records.RESERVATION_MS
end

-- Saves a copy of a new record for each id and digest.
function records.reserve_all(model, ids, digests)
    local prefix, values = keys.record(model.project .. ':'), values_of(model)
    local until_ms = string.format('%d', args.now_ms + records.RESERVATION_MS)
    for position, id in ipairs(ids) do
        values[DIGEST_AT] = digests[position]
        redis.call('SET', prefix .. id, cmsgpack.pack(values), 'PXAT', until_ms)
        if model.holds_quota then
            redis.call('ZADD', keys.reserved(model.project), until_ms, id)
        end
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

local function keys_of(name)
    return keys.record(name), keys.outcome(name), keys.document(name), keys.attempts(name)
end

function records.erase(name)
    redis.call('DEL', keys_of(name))
end

local function is_pinned(name)
    return redis.call('HEXISTS', keys.pins, name) == 1
end

-- Lets all of a job expire a retention after `since_ms`; never if that is nil, or it is pinned.
function records.keep(name, since_ms)
    local expires = since_ms and not is_pinned(name)
    for _, key in ipairs({keys_of(name)}) do
        if expires then
            redis.call('PEXPIREAT', key, since_ms + args.retention_ms)
        else
            redis.call('PERSIST', key)
        end
    end
end

-- Saves a record that has just become final, and what it ended with. Returns it packed.
function records.seal(record, ending)
    local record_key, outcome_key, document_key, attempts_key = keys_of(record.name)
    local packed, kept = records.pack(record), memo.kept
    if record.stage == 'succeeded' then
        redis.call('DEL', document_key)
    end
    if is_pinned(record.name) then
        redis.call('MSET', record_key, packed, outcome_key, cmsgpack.pack(ending))
        return packed
    end
    kept.until_ms = kept.until_ms or string.format('%d', args.now_ms + args.retention_ms)
    redis.call('SET', record_key, packed, 'PXAT', kept.until_ms)
    redis.call('SET', outcome_key, cmsgpack.pack(ending), 'PXAT', kept.until_ms)
    if record.stage ~= 'succeeded' or record.claims > 1 then
        redis.call('PEXPIREAT', document_key, kept.until_ms)
        redis.call('PEXPIREAT', attempts_key, kept.until_ms)
    end
    return packed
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

-- The record at a position of an index, and not a later one that reuses the id.
function records.listed(index, position)
    local id = listing.id_at(index, position)
    local name = id and index:match('^[^:]*') .. ':' .. id
    local record = name and records.load(name)
    if name and not record then
        -- This frees what expired with the record. Redis would leave up to half of such keys.
        redis.call('EXISTS', keys_of(name))
    end
    return record and record.position == position and index_of(record) == index and record or nil
end

-- Takes `count` records to a stage: this one, and those like it at the next positions.
local function account(record, stage, count)
    local was, state = record.stage, records.state(record)
    if record.sources ~= '' and (KINDS[was] == nil) ~= (KINDS[stage] == nil) then
        pin_sources(record, KINDS[stage] and count or -count)
    end
    tallies.move_in_queue(record.project, record.queue, KINDS[was], KINDS[stage], count)
    record.stage = stage
    local new_state = records.state(record)
    if was == 'reserved' or new_state ~= state then
        listing.set_state(index_of(record), record.position, new_state, count)
        for _, batch in ipairs(record.batches) do
            local name = record.project .. ':' .. batch
            tallies.count_in_batch(name, state, -count)
            tallies.count_in_batch(name, new_state, count)
        end
    end
end

function records.move(record, stage)
    if record.stage == 'reserved' then
        records.end_reservation(record)
        listing.add(index_of(record), record, {record.id})
    end
    account(record, stage, 1)
end

-- Saves a copy of a new record for each id and digest, as "sent", and in the model's batches.
function records.send_all(model, ids, digests)
    for _, batch in ipairs(model.batches) do
        tallies.count_in_batch(model.project .. ':' .. batch, records.state(model), #ids)
    end
    listing.add(index_of(model), model, ids)
    account(model, 'sent', #ids)
    local prefix, values, words = keys.record(model.project .. ':'), values_of(model), {}
    for position, id in ipairs(ids) do
        values[DIGEST_AT], values[POSITION_AT] = digests[position], model.position + position - 1
        words[2 * position - 1], words[2 * position] = prefix .. id, cmsgpack.pack(values)
    end
    redis.call('MSET', unpack(words))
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
        listing.join(index_of(record), record, batch, 1)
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
