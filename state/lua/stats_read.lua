#!lua flags=no-writes
-- ARGV: project, range.
-- Reply: {the step in ms, a row for the whole range, a row for each step, oldest first}. A row is
--        {start, most waiting, most running, {p50, p95, p99 of the waits}, the same of the runs,
--        what was counted and its count by turns}. A percentile of nothing is -1.
local SHARES = {0.5, 0.95, 0.99}

local project, name = args.text(), args.text()
local range = stats.RANGES[name]

local function percentiles(counts, first)
    local total = 0
    for bin = 0, stats.BINS - 1 do
        total = total + (counts[first + bin] or 0)
    end
    local found, bin, seen = {-1, -1, -1}, -1, 0
    for position = 1, total > 0 and #SHARES or 0 do
        while seen < total * SHARES[position] do
            bin = bin + 1
            seen = seen + (counts[first + bin] or 0)
        end
        found[position] = stats.middle_of_bin(bin)
    end
    return found
end

local function row(bucket)
    local counted = {}
    for what, counter in pairs(stats.COUNTERS) do
        if bucket.counts[counter] then
            table.insert(counted, what)
            table.insert(counted, bucket.counts[counter])
        end
    end
    return {
        bucket.start_ms, bucket.peak[1], bucket.peak[2],
        percentiles(bucket.counts, stats.HISTOGRAMS.wait),
        percentiles(bucket.counts, stats.HISTOGRAMS.run), counted,
    }
end

-- From now backwards: where nothing happened, the levels are those that the next bucket began with.
local levels = stats.levels(project)
local tick = stats.open_tick(project, levels)
local whole, rows = stats.new_bucket(0, levels), {}
for step = range.steps, 1, -1 do
    local field, start_ms = stats.place(name, args.now_ms - (range.steps - step) * range.step_ms)
    local bucket = stats.unpack(redis.call('HGET', keys.stats(project), field), start_ms)
    if tick and select(2, stats.place(name, tick.start_ms)) == start_ms then
        bucket = stats.merge(bucket or stats.new_bucket(start_ms, tick.opening), tick)
    end
    bucket = bucket or stats.new_bucket(start_ms, levels)
    rows[step], levels, whole.start_ms = row(bucket), bucket.opening, start_ms
    stats.merge(whole, bucket)
end
return {range.step_ms, row(whole), rows}
