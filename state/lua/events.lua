-- What a project is told of: by GET /v1/events, and by webhooks. An event that nobody asked for is
-- not stored, nor even packed.
local events = {}

-- A project's stream holds between one and two times this.
local WINDOW_BYTES = 4 * 1024 * 1024

-- The stream is there from a listener's coming until a while after the last has left.
local function has_stream(project)
    if memo.is_heard[project] == nil then
        memo.is_heard[project] = redis.call('EXISTS', keys.event_window(project)) == 1
    end
    return memo.is_heard[project]
end

-- The window's `floor` is the newest id that the stream no longer has, and `mark` the next floor.
local function append(project, entry)
    local stream, window = keys.events(project), keys.event_window(project)
    local id = redis.call('XADD', stream, '*', 'e', entry)
    if redis.call('HINCRBY', window, 'bytes', #entry) > WINDOW_BYTES then
        local floor = redis.call('HGET', window, 'mark')
        redis.call('XTRIM', stream, 'MINID', floor)
        redis.call('HSET', window, 'floor', floor, 'mark', id, 'bytes', 0)
    end
    notices.tell_dispatchers('events ' .. project)
end

local function receiver(project, type, webhook)
    return webhook and webhook ~= '' and webhook or hooks.default_url(project, type)
end

local function send(project, type, body, url, subject, identity, trace)
    local entry = cmsgpack.pack(type, args.now_ms, body)
    if has_stream(project) then
        append(project, entry)
    end
    if url then
        local hook = {url = url, type = type, subject = subject, entry = entry}
        hook.trace = trace ~= '' and trace or nil
        hooks.add(project, hook, identity)
    end
end

-- `payload` is a small table, which becomes the event's `data`. Its `id` says what the event is
-- about, and a number whose name ends in "_at" is a time in ms. `webhook` is a URL to tell in place
-- of the project's, or nil or "". The same `identity`, if given, makes the same webhook id.
function events.emit(project, type, payload, webhook, identity, trace)
    local url = receiver(project, type, webhook)
    if url or has_stream(project) then
        send(project, type, cjson.encode(payload), url, payload.id or '', identity, trace)
    end
end

-- A finish that is repeated, after Redis has lost it, gives its webhook the same id again.
function events.job_ended(record)
    local project, type = record.project, 'job.' .. record.stage
    -- Of a pipeline's jobs, the project's webhook hears through the pipeline's own end.
    local url = (record.webhook ~= '' or not records.is_part(record))
        and receiver(project, type, record.webhook)
    if url or has_stream(project) then
        local identity = url and record.created_ms .. ' ' .. record.generation .. record.token
        local body = {record.id, records.pack(record)}
        send(project, type, body, url, record.id, identity, record.trace)
    end
end

function events.pipeline_ended(record, ending)
    events.emit(record.project, 'pipeline.' .. record.stage, {
        id = record.id, state = record.stage, finished_at = record.finished_ms,
        reason = record.reason ~= '' and record.reason or cjson.null,
        message = cmsgpack.unpack(ending[1]).message or cjson.null,
        labels = record.labels ~= '' and cjson.decode(record.labels) or {},
        traceparent = record.trace:match('^%S+'), tracestate = record.trace:match(' (.*)'),
    }, record.webhook, record.created_ms .. ' ' .. record.generation, record.trace)
end

-- What stored_event_format() takes: {type, time, JSON text or a job's view}. A job's outcome may be
-- large, so it is not copied into the entry, and is there only while the job is as it was then.
function events.unfold(project, entry, with_outcome)
    local kind, at_ms, body = cmsgpack.unpack(entry)
    if type(body) == 'string' then
        return {kind, at_ms, body}
    end
    local record = records.unpack(project .. ':' .. body[1], body[2])
    local now = with_outcome and records.load(record.name)
    local ending = now and now.finished_ms == record.finished_ms and records.ending(now)
    if with_outcome and not ending then
        ending = attempts.plain_ending('the job has since been retried, or has expired')
    end
    return {kind, at_ms, records.view(record, ending)}
end

return events
