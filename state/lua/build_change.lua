#!lua
-- ARGV: project, id, the status that it must have, the new one, the lease or 0, the note or "",
--       how many lines come before these, each line.
-- Reply: {"ok", the note before}, or an error's code and message.
local MOST_BUILDING, MOST_KEPT, KEPT_MS = 16, 128, 24 * 3600 * 1000

local project = args.text()
local name, index = project .. ':' .. args.text(), keys.builds(project)
local from, to, lease_ms, note = args.text(), args.text(), args.number(), args.text()

-- The names of the project's builds, oldest first: those that are building, and the others.
local function sort_out()
    local building, others = {}, {}
    for _, each in ipairs(redis.call('ZRANGE', index, 0, -1)) do
        table.insert(builds.read(each) == 'building' and building or others, each)
    end
    return building, others
end

local status, note_before = builds.read(name)
if status ~= from then
    return status == '' and builds.ABSENT or {'conflict', 'the build is not ' .. from}
end
if from == 'waiting' and #sort_out() >= MOST_BUILDING then
    return {'over_quota', 'the project has ' .. MOST_BUILDING .. ' builds under way; wait for one'}
end
if from == '' then
    if redis.call('ZCARD', index) >= MOST_KEPT then
        local oldest = select(2, sort_out())[1]
        redis.call('DEL', keys.build(oldest), keys.build_log(oldest))
        redis.call('ZREM', index, oldest)
    end
    redis.call('ZADD', index, args.now_us, name)
end

redis.call('HSET', keys.build(name), 'status', to, 'note', note ~= '' and note or note_before,
    'ends', lease_ms > 0 and args.now_ms + lease_ms or 0)
local repeated = redis.call('LLEN', keys.build_log(name)) - args.number()
while args.remain() do
    local line = args.text()
    if repeated <= 0 then
        redis.call('RPUSH', keys.build_log(name), line)
    end
    repeated = repeated - 1
end
for _, key in ipairs({index, keys.build(name), keys.build_log(name)}) do
    redis.call('PEXPIRE', key, KEPT_MS)
end
return {'ok', note_before}
