-- What Redis says of itself.
local server = {}

-- Long enough for every worker to notice a new run, and to send its claims and results again.
local SETTLE_MS = 3000

local FULL_SHARE, FULLNESS_MS = 0.85, 5
local fullness = {at_ms = 0} -- kept between calls

-- INFO is slow, and this lasts exactly as long as the process that it names.
local known_run_id -- kept between calls

local function run_id()
    known_run_id = known_run_id or redis.call('INFO', 'server'):match('run_id:(%x+)')
    return known_run_id
end

-- Names this run of the data. A restart or a failover may have lost its last seconds.
function server.begin_run(settles)
    local run = string.format('%s:%d', run_id(), args.now_ms)
    redis.call('SET', keys.run, run)
    if settles then
        redis.call('SET', keys.settling, 1, 'PX', SETTLE_MS)
    end
    return run
end

function server.run()
    local run = redis.call('GET', keys.run) or ''
    return run:match('^%x+') == run_id() and run or server.begin_run(true)
end

-- For how much longer nothing may be claimed, and no lease may run out. Call server.run() first.
function server.settling_ms()
    return math.max(redis.call('PTTL', keys.settling), 0)
end

-- The bytes that it uses, and the most that it may or 0.
function server.memory()
    local info = redis.call('INFO', 'memory')
    return tonumber(info:match('used_memory:(%d+)')), tonumber(info:match('\nmaxmemory:(%d+)'))
end

-- What is left is for the results of the jobs that are already in.
function server.is_full()
    if math.abs(args.now_ms - fullness.at_ms) >= FULLNESS_MS then
        local used, most = server.memory()
        fullness = {at_ms = args.now_ms, is_full = most > 0 and used > most * FULL_SHARE}
    end
    return fullness.is_full
end

return server
