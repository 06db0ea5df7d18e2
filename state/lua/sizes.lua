-- Sizes of jobs and of workers, and whether the one fits the other.
local sizes = {}

local LIMITS = {'cpu', 'memory', 'disk'}
local of_workers

function sizes.format(size)
    return string.format('%d/%d/%d', size.cpu, size.memory, size.disk)
end

-- Reads the size at the end of `text`.
function sizes.parse(text)
    local cpu, memory, disk = text:match('(%d+)/(%d+)/(%d+)$')
    return {cpu = tonumber(cpu), memory = tonumber(memory), disk = tonumber(disk)}
end

function sizes.fits(size, room)
    return size.cpu <= room.cpu and size.memory <= room.memory and size.disk <= room.disk
end

function sizes.subtract(room, size)
    for _, limit in ipairs(LIMITS) do
        room[limit] = room[limit] - size[limit]
    end
end

function sizes.of_workers()
    if not of_workers then
        of_workers = {}
        for position, text in ipairs(redis.call('ZRANGE', keys.sizes, 0, -1)) do
            of_workers[position] = sizes.parse(text)
        end
    end
    return of_workers
end

local function describe(limit, amount)
    return limit == 'cpu' and string.format('%g cores', amount / 1000)
        or string.format('%dMiB', amount / 1048576)
end

-- Nothing if some worker could hold a job of this size; or else the field at fault, and why.
function sizes.misfit(size)
    local most = {cpu = 0, memory = 0, disk = 0}
    for _, worker in ipairs(sizes.of_workers()) do
        if sizes.fits(size, worker) then
            return nil
        end
        for _, limit in ipairs(LIMITS) do
            most[limit] = math.max(most[limit], worker[limit])
        end
    end
    for _, limit in ipairs(LIMITS) do
        if size[limit] > most[limit] then
            return 'limits.' .. limit,
                'is more than any worker has; the largest has ' .. describe(limit, most[limit])
        end
    end
    return 'limits', 'no one worker has this much CPU, memory and disk together'
end

return sizes
