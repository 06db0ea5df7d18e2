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

local PROFILE_LENGTH = 23

-- From what pack_profile() wrote. Only a pipeline has `steps`.
local function profile(list)
    local job = {
        queue = list[1], priority = list[2], labels = list[3], sources = list[4], webhook = list[5],
        trace = list[6], template = list[7], secrets = list[8], gate = {unpack(list, 9, 12)},
        size = {cpu = list[13], memory = list[14], disk = list[15], runtimes = list[16]},
        generation = list[17], delay_ms = list[18], run_at_ms = list[19], expires_ms = list[20],
        accepted_ms = list[21], at_most_once = list[22] == 1, has_new_id = list[23] == 1,
        id = '', digest = '', steps = list[PROFILE_LENGTH + 1] and {},
    }
    for number = 1, #list - PROFILE_LENGTH do
        local id, its, plan, document, pages = unpack(list[PROFILE_LENGTH + number])
        job.steps[number] = {
            job = profile(its), plan = cmsgpack.unpack(plan), document = document, pages = pages,
        }
        job.steps[number].job.id = id
    end
    return job
end

-- A job with its id and digest. The next call may give the same table, with others.
function args.submission()
    local last, packed = memo.last_submission, args.text()
    if packed ~= last.packed or last.job.steps then
        last.packed, last.job = packed, profile(cmsgpack.unpack(packed))
    end
    last.job.id, last.job.digest = args.text(), args.text()
    return last.job
end

-- What some jobs have in common, the list of their ids, and that of their digests.
function args.series()
    return profile(cmsgpack.unpack(args.text())), cmsgpack.unpack(args.text())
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
