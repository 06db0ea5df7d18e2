-- Sizes of jobs and of workers, and whether the one fits the other.
local sizes = {}

local LIMITS = {'cpu', 'memory', 'disk'}
local RUNTIMES = {[1] = 'namespace', [2] = 'gvisor', [4] = 'microvm', [8] = 'e2b'}

function sizes.format(size)
    return string.format('%d/%d/%d/%d', size.cpu, size.memory, size.disk, size.runtimes)
end

-- Reads the size at the end of `text`.
function sizes.parse(text)
    local cpu, memory, disk, runtimes = text:match('(%d+)/(%d+)/(%d+)/(%d+)$')
    return {cpu = tonumber(cpu), memory = tonumber(memory), disk = tonumber(disk),
        runtimes = tonumber(runtimes)}
end

function sizes.is_hosted(size)
    return RUNTIMES[size.runtimes] == 'e2b'
end

local function has_runtime(size, room)
    return bit.band(size.runtimes, room.runtimes) ~= 0
end

function sizes.fits(size, room)
    return size.cpu <= room.cpu and size.memory <= room.memory and size.disk <= room.disk
        and has_runtime(size, room)
end

function sizes.subtract(room, size)
    for _, limit in ipairs(LIMITS) do
        room[limit] = room[limit] - size[limit]
    end
end

function sizes.of_workers()
    local list = memo.worker_sizes
    if not list[1] then
        for position, text in ipairs(redis.call('ZRANGE', keys.sizes, 0, -1)) do
            list[position] = sizes.parse(text)
        end
    end
    return list
end

local function describe(limit, amount)
    return limit == 'cpu' and string.format('%g cores', amount / 1000)
        or string.format('%dMiB', amount / 1048576)
end

-- Nothing if one of `workers` could hold a job of this size; or else the field at fault, and why.
function sizes.lack(size, workers)
    local most = {cpu = 0, memory = 0, disk = 0}
    for _, worker in ipairs(workers) do
        if sizes.fits(size, worker) then
            return nil
        end
        for _, limit in ipairs(has_runtime(size, worker) and LIMITS or {}) do
            most[limit] = math.max(most[limit], worker[limit])
        end
    end
    if most.cpu == 0 then
        return 'runtime', 'no worker has ' .. RUNTIMES[size.runtimes]
    end
    for _, limit in ipairs(LIMITS) do
        if size[limit] > most[limit] then
            local has_guest = limit == 'memory' and RUNTIMES[size.runtimes] == 'microvm'
            return 'limits.' .. limit,
                'is more than any worker has; the largest has ' .. describe(limit, most[limit])
                .. (has_guest and ', and its microVM needs ' .. describe(limit, size.memory) or '')
        end
    end
    return 'limits', 'no one worker has this much CPU, memory and disk together'
end

-- The same, of the last day's workers. A job whose runtime none has had is no misfit, and waits.
function sizes.misfit(size)
    local field, cause = sizes.lack(size, sizes.of_workers())
    return field ~= 'runtime' and field or nil, cause
end

-- Why none of the workers that are there now can take such a job, or nothing.
function sizes.obstacle(size)
    local present = redis.call('ZRANGE', keys.sizes, args.now_ms - keys.WORKER_MEMORY_MS, '+inf',
        'BYSCORE')
    for position, text in ipairs(present) do
        present[position] = sizes.parse(text)
    end
    local field, cause = sizes.lack(size, present)
    return field and 'it waits for a worker that can take it; ' .. field .. ': ' .. cause
end

return sizes
