-- A project's history, for charts: how its jobs ended, how long they took, and how many there were.
--
-- A script makes one write, to the counters of the current tick. The first write of a tick also
-- adds the one before to a hash that has a ring of buckets for each range, and so is bounded.
-- A bucket is {start_ms, counts by counter, and for each level: its `opening` and its `peak`}.
local stats = {}

local TICK_MS = 10 * 1000
local KEEP_MS = 8 * 24 * 60 * 60 * 1000

stats.RANGES = {
    ['15m'] = {step_ms = TICK_MS, steps = 90},
    ['1h'] = {step_ms = 60 * 1000, steps = 60},
    ['24h'] = {step_ms = 15 * 60 * 1000, steps = 96},
    ['7d'] = {step_ms = 2 * 60 * 60 * 1000, steps = 84},
}

stats.LEVELS = {'waiting', 'running'}

-- A tick's counters have 32 bits each. The first counts its writes. The next two say how far each
-- level is below its peak, which an addition that saturates at 0 can keep up.
stats.COUNTERS = {
    succeeded = 3, failed = 4, cancelled = 5, retried = 6, exit = 7, signal = 8, timeout = 9,
    out_of_memory = 10, disk_full = 11, start_failed = 12, input_failed = 13, output_failed = 14,
    dependency_failed = 15, expired = 16, worker_lost = 17, invalid = 18, too_many_processes = 19,
}

-- The first counter of each histogram. Its bins go up by a quarter of a power of two.
stats.HISTOGRAMS = {wait = 32, run = 160}
stats.BINS = 128

function stats.middle_of_bin(bin)
    return math.floor(2 ^ (bin / 4) - 0.5)
end

local function changes_of(project)
    memo.stats[project] = memo.stats[project] or {}
    return memo.stats[project]
end

local function add(counts, counter, count)
    counts[counter] = (counts[counter] or 0) + count
end

-- `what` is a final state, a reason for failing, or "retried". Anything else counts nothing.
function stats.count(project, what)
    if stats.COUNTERS[what] then
        add(changes_of(project), stats.COUNTERS[what], 1)
    end
end

function stats.time(project, histogram, ms)
    local bin = math.floor(4 * math.log(math.max(ms, 0) + 1) / math.log(2) + 0.5)
    add(changes_of(project), stats.HISTOGRAMS[histogram] + math.min(bin, stats.BINS - 1), 1)
end

-- As they were before this script.
function stats.levels(project)
    local stored = redis.call('HMGET', keys.counts(project), unpack(stats.LEVELS))
    return {tonumber(stored[1] or 0), tonumber(stored[2] or 0)}
end

local function tick_key(project, start_ms)
    return keys.stats_tick(string.format('%s:%d', project, start_ms))
end

-- The last tick that was written to, as a bucket; or nil.
function stats.open_tick(project, levels)
    local packed = redis.call('HGET', keys.stats(project), 'open')
    if not packed then
        return nil
    end
    local tick = cmsgpack.unpack(packed)
    local bytes = redis.call('GET', tick_key(project, tick.start_ms)) or ''
    local values = {struct.unpack('>' .. ('I4'):rep(#bytes / 4), bytes)}
    values[#values] = nil
    tick.peak, tick.counts = {levels[1] + (values[2] or 0), levels[2] + (values[3] or 0)}, {}
    for counter = stats.COUNTERS.succeeded, #values - 1 do
        tick.counts[counter] = values[counter + 1] > 0 and values[counter + 1] or nil
    end
    return tick
end

function stats.new_bucket(start_ms, levels)
    return {start_ms = start_ms, opening = levels, peak = {unpack(levels)}, counts = {}}
end

function stats.merge(bucket, later)
    for counter, count in pairs(later.counts) do
        add(bucket.counts, counter, count)
    end
    for level, peak in ipairs(later.peak) do
        bucket.peak[level] = math.max(bucket.peak[level], peak)
    end
    return bucket
end

-- The field of the bucket that holds a time, and when that bucket starts.
function stats.place(name, at_ms)
    local range = stats.RANGES[name]
    local step = math.floor(at_ms / range.step_ms)
    return name .. ' ' .. step % range.steps, step * range.step_ms
end

-- Nil if the field is empty, or still has an earlier round of the ring.
function stats.unpack(packed, start_ms)
    local bucket = packed and cmsgpack.unpack(packed)
    return bucket and bucket.start_ms == start_ms and bucket or nil
end

-- A bucket of all ticks so far: those that were closed, and `tick`, which may be nil.
function stats.total(project, tick)
    local total = stats.unpack(redis.call('HGET', keys.stats(project), 'total'), 0)
        or stats.new_bucket(0, {0, 0})
    return tick and stats.merge(total, tick) or total
end

local function close_tick(project, tick)
    local key = keys.stats(project)
    redis.call('HSET', key, 'total', cmsgpack.pack(stats.total(project, tick)))
    for name in pairs(stats.RANGES) do
        local field, start_ms = stats.place(name, tick.start_ms)
        local bucket = stats.unpack(redis.call('HGET', key, field), start_ms)
            or stats.new_bucket(start_ms, tick.opening)
        redis.call('HSET', key, field, cmsgpack.pack(stats.merge(bucket, tick)))
    end
    redis.call('DEL', tick_key(project, tick.start_ms))
end

local function turn_over(project, start_ms)
    local levels = stats.levels(project)
    local last = stats.open_tick(project, levels)
    if last then
        close_tick(project, last)
    end
    redis.call('HSET', keys.stats(project), 'open',
        cmsgpack.pack({start_ms = start_ms, opening = levels}))
    redis.call('PEXPIRE', keys.stats(project), KEEP_MS)
    redis.call('PEXPIRE', tick_key(project, start_ms), KEEP_MS)
end

local function write(project, changes)
    local start_ms = args.now_ms - args.now_ms % TICK_MS
    local words = {'OVERFLOW', 'SAT', 'INCRBY', 'u32', '0', '1'}
    for counter, change in pairs(changes) do
        local count = #words
        words[count + 1], words[count + 2] = 'INCRBY', 'u32'
        words[count + 3], words[count + 4] = counter * 32, change
    end
    if redis.call('BITFIELD', tick_key(project, start_ms), unpack(words))[1] == 1 then
        turn_over(project, start_ms)
    end
end

-- Comes before tallies.flush(), whose changes to the levels it takes in.
function stats.flush()
    for project, changes in pairs(memo.project_tallies) do
        for counter, level in ipairs(stats.LEVELS) do
            if (changes[level] or 0) ~= 0 then
                changes_of(project)[counter] = -changes[level]
            end
        end
    end
    for project, changes in pairs(memo.stats) do
        write(project, changes)
    end
end

return stats
