-- Webhooks: an outbox, and a record of each delivery. Its name is "PROJECT:ID", and its state
-- "pending", "delivered" or "failed". A pending one is in `hooks_due`, or waits at a full gate.
local hooks = {}

local MIB = 1024 * 1024
local MAX_ON_RECORD, MAX_OF_SUBJECT = 100000, 100
local OVERHEAD_BYTES = 400
local LONGEST_RETRY_MS = 8 * 24 * 60 * 60 * 1000

-- `webhook` is that of the project's document, or nil.
function hooks.set_default(project, webhook)
    redis.call('DEL', keys.hook_default(project))
    for _, type in ipairs(webhook and webhook.events or {}) do
        redis.call('HSET', keys.hook_default(project), type, webhook.url)
    end
end

-- The project's own webhook, or false if it has none that wants this type of event.
function hooks.default_url(project, type)
    local name = project .. type
    if memo.default_urls[name] == nil then
        memo.default_urls[name] = redis.call('HGET', keys.hook_default(project), type)
    end
    return memo.default_urls[name]
end

-- A delivery counts against its URL, its host and its project. Each has room for more than the one
-- before, so that a receiver that is slow or down cannot take what its neighbours need.
function hooks.gates(project, url)
    local host = url:match('//([^/?#]*)'):gsub('^.*@', '')
    local function gate(part, most_flying, most_bytes)
        local name = project .. ':' .. redis.sha1hex(part):sub(1, 16)
        return {name = name, most_flying = most_flying, most_bytes = most_bytes}
    end
    return {
        gate('url ' .. url:match('^[^?#]*'), 16, 32 * MIB),
        gate('host ' .. host:lower(), 48, 48 * MIB),
        gate('project', 128, 64 * MIB),
    }
end

-- `measure` is "flying" or "bytes".
function hooks.load_of(gate, measure)
    return tonumber(redis.call('HGET', keys.hook_gates, measure .. ' ' .. gate.name) or 0)
end

function hooks.charge(all, measure, change)
    for _, gate in ipairs(all) do
        if redis.call('HINCRBY', keys.hook_gates, measure .. ' ' .. gate.name, change) <= 0 then
            redis.call('HDEL', keys.hook_gates, measure .. ' ' .. gate.name)
        end
    end
end

function hooks.load(name)
    local packed = redis.call('GET', keys.hook(name))
    return packed and cmsgpack.unpack(packed) or nil
end

function hooks.save(name, hook)
    if hook.state == 'pending' then
        redis.call('SET', keys.hook(name), cmsgpack.pack(hook))
    elseif hook.is_unlisted then
        redis.call('DEL', keys.hook(name))
    else
        hook.entry, hook.trace, hook.due_ms, hook.bytes = nil, nil, nil, nil
        redis.call('SET', keys.hook(name), cmsgpack.pack(hook), 'PX', args.retention_ms)
    end
end

local function list(project, id, subject)
    local serial = redis.call('INCR', keys.hook_serial)
    local of_all, of_subject = keys.hook_index(project), keys.hook_index(project .. ':' .. subject)
    for _, index in ipairs({of_all, of_subject}) do
        redis.call('ZADD', index, serial, id)
        redis.call('PEXPIRE', index, args.retention_ms + LONGEST_RETRY_MS)
    end
    redis.call('ZREMRANGEBYRANK', of_subject, 0, -MAX_OF_SUBJECT - 1)
    if redis.call('ZCARD', of_all) > MAX_ON_RECORD then
        local oldest = redis.call('ZPOPMIN', of_all)[1]
        local hook = hooks.load(project .. ':' .. oldest)
        if hook then
            redis.call('ZREM', keys.hook_index(project .. ':' .. hook.subject), oldest)
            hook.is_unlisted = true
            hooks.save(project .. ':' .. oldest, hook)
        end
    end
end

-- `hook` has a url, a type, a subject, an entry of events.lua, and perhaps a trace. The same
-- `identity`, which may be nil, is the same delivery.
function hooks.add(project, hook, identity)
    identity = identity or args.now_ms .. ' ' .. redis.call('INCR', keys.hook_serial)
    local seed = table.concat({project, hook.type, hook.subject, identity}, ' ')
    local id = 'msg_' .. redis.sha1hex(seed):sub(1, 28)
    local name, all = project .. ':' .. id, hooks.gates(project, hook.url)
    if redis.call('EXISTS', keys.hook(name)) == 1 then
        return
    end
    hook.state, hook.created_ms, hook.due_ms, hook.tries = 'pending', args.now_ms, args.now_ms, {}
    hook.bytes = #hook.entry + #hook.url + #(hook.trace or '') + OVERHEAD_BYTES
    for _, gate in ipairs(all) do
        if hooks.load_of(gate, 'bytes') + hook.bytes > gate.most_bytes then
            hook.state = 'failed'
            hook.tries = {{args.now_ms, 0, 0, 'not sent: too many deliveries were waiting'}}
        end
    end
    if hook.state == 'pending' then
        hooks.charge(all, 'bytes', hook.bytes)
        redis.call('ZADD', keys.hooks_due, args.now_ms, name)
        notices.tell_dispatchers('webhooks')
    end
    hooks.save(name, hook)
    list(project, id, hook.subject)
end

return hooks
