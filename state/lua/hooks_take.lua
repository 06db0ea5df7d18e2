#!lua flags=allow-oom
-- Records how tries at webhooks went, and leases those that are due. Safe to repeat.
-- ARGV: how many to take, the lease in ms; then for each try: project, id, its number, its ms, the
--       HTTP status, the error or "", the ms until the next try or -1.
-- Reply: {the ms until more is due or -1, {{project, id, number, age in ms, URL, event, trace}}}.
local MAX_LOOKS, MAX_BYTES = 100, 4 * 1024 * 1024
local MAX_TRIES = 50

local room, lease_ms = args.number(), args.number()

local function is_full(gate)
    return hooks.load_of(gate, 'flying') >= gate.most_flying
end

-- The next in line goes to the front of what is due.
local function wake(all)
    for _, gate in ipairs(all) do
        local name = not is_full(gate) and redis.call('LPOP', keys.hook_line(gate.name))
        if name then
            redis.call('ZADD', keys.hooks_due, 0, name)
        end
    end
end

local function land(name, hook, try, pause_ms)
    local all = hooks.gates(name:match('^[^:]*'), hook.url)
    table.insert(hook.tries, {hook.flying_since_ms, unpack(try)})
    hook.flying_since_ms = nil
    hooks.charge(all, 'flying', -1)
    wake(all)
    if try[3] ~= '' and pause_ms >= 0 and #hook.tries < MAX_TRIES then
        hook.due_ms = args.now_ms + pause_ms
        redis.call('ZADD', keys.hooks_due, hook.due_ms, name)
    else
        hook.state = try[3] == '' and 'delivered' or 'failed'
        hooks.charge(all, 'bytes', -hook.bytes)
        redis.call('ZREM', keys.hooks_due, name)
    end
    hooks.save(name, hook)
end

local function launch(name, hook)
    local project, id = name:match('^([^:]*):(.*)$')
    local all = hooks.gates(project, hook.url)
    for _, gate in ipairs(all) do
        if is_full(gate) then
            redis.call('ZREM', keys.hooks_due, name)
            redis.call('RPUSH', keys.hook_line(gate.name), name)
            -- It may have been woken for room at another gate, which the next must then have.
            return wake(all)
        end
    end
    hook.flying_since_ms = args.now_ms
    hooks.charge(all, 'flying', 1)
    hooks.save(name, hook)
    redis.call('ZADD', keys.hooks_due, args.now_ms + lease_ms, name)
    local event = events.unfold(project, hook.entry, true)
    local age_ms = args.now_ms - hook.created_ms
    return {project, id, #hook.tries + 1, age_ms, hook.url, event, hook.trace}
end

while args.remain() do
    local name, number = args.name(), args.number()
    local try, pause_ms = {args.number(), args.number(), args.text()}, args.number()
    local hook = hooks.load(name)
    if hook and hook.flying_since_ms and #hook.tries + 1 == number then
        land(name, hook, try, pause_ms)
    end
end

local taken, bytes = {}, 0
for _ = 1, MAX_LOOKS do
    local name, due_ms = unpack(redis.call('ZRANGE', keys.hooks_due, 0, 0, 'WITHSCORES'))
    if not name or due_ms - args.now_ms > 0 or #taken == room or bytes > MAX_BYTES then
        return {name and math.max(due_ms - args.now_ms, 0) or -1, taken}
    end
    local hook = hooks.load(name)
    if not hook or hook.state ~= 'pending' then
        redis.call('ZREM', keys.hooks_due, name)
    elseif hook.flying_since_ms then
        land(name, hook, {args.now_ms - hook.flying_since_ms, 0, 'its dispatcher was lost'}, 0)
    else
        local share = launch(name, hook)
        taken[#taken + 1], bytes = share, bytes + (share and #cmsgpack.pack(share) or 0)
    end
end
return {0, taken}
