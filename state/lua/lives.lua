-- Live sandboxes. A record is a packed list: the format's version, and then FIELDS. The worker that
-- holds a sandbox knows best how it stands, and the catalog knows best what a pause has saved.
local lives = {}

local VERSION = 1
local FIELDS = {
    'id', 'project', 'state', 'generation', 'order', 'template', 'saved', 'created_ms',
    'started_ms', 'expires_ms', 'stopped_ms', 'reason', 'message', 'worker',
    'resting', -- the state that it goes back to if a resume comes to nothing
}
local IS_HELD = {starting = true, running = true, pausing = true}
local MOST_PAST = 100000

-- In place of a project: the index of all that are held.
lives.FLEET = '-'

function lives.is_held(record)
    return IS_HELD[record.state] or false
end

-- It can never run again.
function lives.is_past(record)
    return not IS_HELD[record.state] and (record.state == 'ended' or record.saved == '')
end

function lives.new(id, project, order, template)
    return {
        id = id, project = project, order = order, template = template, state = 'ended',
        generation = 0, saved = '', created_ms = args.now_ms, started_ms = 0, expires_ms = 0,
        stopped_ms = 0, reason = '', message = '', worker = '', resting = 'paused',
    }
end

local function let_go(record)
    redis.call('SREM', keys.held_lives(record.holder), record.id)
    redis.call('SREM', keys.active_lives(record.project), record.id)
    redis.call('ZREM', keys.lives(lives.FLEET), record.id)
    redis.call('ZREM', keys.lives_placed, record.id)
end

local function hold(record)
    redis.call('SADD', keys.held_lives(record.worker), record.id)
    redis.call('SADD', keys.active_lives(record.project), record.id)
    redis.call('ZADD', keys.lives(lives.FLEET), 0, record.id)
    redis.call('ZADD', keys.lives_placed, args.now_ms, record.id)
end

-- Each that ends weeds a few out, so the index keeps pace with the records.
local function lay_to_rest(record)
    local index = keys.past_lives(record.project)
    redis.call('PEXPIRE', keys.live(record.id), args.retention_ms)
    redis.call('PEXPIRE', keys.live_commands(record.id), args.retention_ms)
    redis.call('ZREM', keys.lives(record.project), record.id)
    redis.call('ZADD', index, 0, record.id)
    redis.call('PEXPIRE', index, args.retention_ms)
    redis.call('ZREMRANGEBYRANK', index, 0, -MOST_PAST - 1)
    for _, id in ipairs(redis.call('ZRANGE', index, 0, 1)) do
        if redis.call('EXISTS', keys.live(id)) == 0 then
            redis.call('ZREM', index, id)
        end
    end
end

-- When the catalog is to forget what its pause has saved: see live_beat.lua.
local function plan_removal(record)
    local name = record.project .. ':' .. record.id
    if record.saved == '' or IS_HELD[record.state] then
        redis.call('ZREM', keys.lives_due, name)
    else
        redis.call('ZADD', keys.lives_due, record.state == 'ended' and 0 or record.stopped_ms, name)
    end
end

function lives.save(record)
    record.worker = IS_HELD[record.state] and record.worker or ''
    local list = {VERSION}
    for position, field in ipairs(FIELDS) do
        list[position + 1] = record[field]
    end
    redis.call('SET', keys.live(record.id), cmsgpack.pack(list))
    if record.holder and record.holder ~= record.worker then
        let_go(record)
    end
    if record.worker ~= '' and record.holder ~= record.worker then
        hold(record)
    end
    record.holder = record.worker ~= '' and record.worker or nil
    if lives.is_past(record) then
        lay_to_rest(record)
    else
        redis.call('ZADD', keys.lives(record.project), 0, record.id)
        redis.call('ZREM', keys.past_lives(record.project), record.id)
    end
    plan_removal(record)
    notices.tell_dispatchers('sandbox ' .. record.id)
end

function lives.stop(record, state, reason, message)
    -- Nobody has used it since its last pause, so nothing is lost. A Redis that has forgotten the
    -- resume has only the reason to go by.
    local is_starting = record.state == 'starting' or reason == 'start_failed'
    if is_starting and record.generation > 1 and reason ~= 'killed' then
        state = record.resting
    else
        record.stopped_ms = args.now_ms
    end
    record.state, record.reason, record.message = state, reason, message
    record.expires_ms = 0
    lives.save(record)
end

function lives.lose(record)
    lives.stop(record, 'lost', 'worker_lost', 'its worker was lost, and its files with it'
        .. (record.saved ~= '' and '; a resume goes back to those of its last pause' or ''))
end

function lives.has_lapsed(worker)
    return (tonumber(redis.call('ZSCORE', keys.live_leases, worker)) or 0) <= args.now_ms
        and server.run() and server.settling_ms() == 0
end

-- Nothing unless it is this project's; "" stands for any. One whose worker is gone is lost here.
function lives.load(id, project)
    local packed = redis.call('GET', keys.live(id))
    if not packed then
        return nil
    end
    local list, record = cmsgpack.unpack(packed), {}
    for position, field in ipairs(FIELDS) do
        record[field] = list[position + 1]
    end
    record.holder = record.worker ~= '' and record.worker or nil
    if record.holder and lives.has_lapsed(record.worker) then
        lives.lose(record)
    end
    return (project == '' or project == record.project) and record or nil
end

-- What a worker says of itself: {address, secret, size, is_open}; or nothing.
function lives.host(worker)
    local packed = redis.call('HGET', keys.live_hosts, worker)
    return packed and cmsgpack.unpack(packed) or nil
end

-- As live_record_read() takes it.
function lives.reply(record)
    local list, host = {}, record.worker ~= '' and lives.host(record.worker) or {}
    for position = 1, #FIELDS - 1 do
        list[position] = record[FIELDS[position]]
    end
    table.insert(list, host.address or '')
    table.insert(list, host.secret or '')
    return list
end

function lives.not_found(id)
    return {'not_found', 'there is no sandbox "' .. id .. '"'}
end

-- The catalog's entry is the pause itself, so a Redis that is refilled has its paused ones again.
function lives.mirror(project, id, stamp_ms, json)
    local record = lives.load(id, project)
    local entry = json ~= '' and cjson.decode(json)
    if not entry and not record then
        redis.call('ZREM', keys.lives_due, project .. ':' .. id)
    elseif not entry then
        record.saved = ''
        local is_over = record.state == 'ended'
        lives.stop(record, 'ended', is_over and record.reason or 'killed',
            is_over and record.message or 'it was killed')
    else
        local is_news = not record
            or entry.generation >= record.generation and record.state ~= 'ended'
        record = record or lives.new(id, project, entry.order, entry.template)
        record.saved = entry.digest
        if is_news then
            record.state, record.reason, record.message = 'paused', entry.reason, entry.message
            record.generation, record.order = entry.generation, entry.order
            record.created_ms, record.stopped_ms, record.expires_ms = entry.created_ms, stamp_ms, 0
        end
        lives.save(record)
    end
end

return lives
