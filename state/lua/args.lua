-- Reads a call's words from left to right. Every script's first five are the same.
local args = {}
local words, position -- kept between calls

function args.text()
    position = position + 1
    return words[position]
end

function args.number()
    return tonumber(args.text())
end

function args.flag()
    return args.text() == '1'
end

-- A project and an id, as one name.
function args.name()
    local project = args.text()
    return project .. ':' .. args.text()
end

-- CPU in thousandths of a core, memory and disk in bytes, and a set of runtimes as bits.
function args.size()
    return {cpu = args.number(), memory = args.number(), disk = args.number(),
        runtimes = args.number()}
end

local function steps()
    local list = {}
    for number = 1, args.number() do
        local job, plan = args.submission(), cmsgpack.unpack(args.text())
        list[number] = {job = job, plan = plan, document = args.text(), pages = {}}
        for page = 1, args.number() do
            list[number].pages[page] = args.text()
        end
    end
    return list[1] and list
end

-- What state_add_submission() wrote. Only a pipeline has `steps`.
function args.submission()
    return {
        id = args.text(),
        digest = args.text(),
        generation = args.number(),
        queue = args.text(),
        priority = args.text(),
        labels = args.text(),
        sources = args.text(),
        webhook = args.text(),
        trace = args.text(),
        template = args.text(),
        secrets = args.text(),
        size = args.size(),
        delay_ms = args.number(),
        run_at_ms = args.number(),
        expires_ms = args.number(),
        at_most_once = args.flag(),
        gate = {args.text(), args.number(), args.number(), args.number()},
        steps = steps(),
    }
end

function args.remain()
    return position < #words
end

function args.begin(of_call)
    words, position = of_call, 0
    args.database = args.text()
    args.retention_ms = args.number()
    args.has_events = args.flag()
    args.parked_bytes = args.number()
    args.fleet = args.text()

    -- Redis's clock is the only one that the fleet compares.
    local time = redis.call('TIME')
    args.now_us = time[1] * 1000000 + time[2]
    args.now_ms = math.floor(args.now_us / 1000)
end

return args
