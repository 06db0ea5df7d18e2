#!lua flags=allow-oom
-- Gives a worker the jobs that it has room for: each from the project that runs the fewest, and
-- within it by priority, taking the lines in turn.
-- ARGV: worker, the run that it knows, token, lease in ms, most jobs, how many of them may be ahead
--       of its room, its queues as ",a,b," or "", its size, its free room, its room with no jobs;
--       then for each of its jobs that have run for a while: the ms so far, and its size.
-- Reply: {ms until it should ask again or -1, for each job {project, id, token, attempt,
--        generation, failures so far, claims so far, digest, template's digest, document,
--        ms since it was due, trace, 1 if it is ahead}, 1 if no job at all is ready}.
local MAX_PROJECTS, MAX_LINES = 64, 256
local MAX_CHORES = 100 -- timers, and jobs that turn out to be expired or blocked
local REJOIN_MS = 100

-- Small jobs would take every gap for ever, so one worker makes room for a line this long unserved.
local PATIENCE_US = {high = 0, normal = 5000000, low = 5000000}
local HOLD_MS = 3000

-- Any worker that had room would have taken a job that has waited this long.
local BACKLOG_MS = 100

local worker, known_run, token = args.text(), args.text(), args.text()
local lease_ms, most, most_ahead, served = args.number(), args.number(), args.number(), args.text()
local whole, room, all_room, elders = args.size(), args.size(), args.size(), {}
while args.remain() do
    table.insert(elders, {age_us = args.number() * 1000, size = args.size()})
end
local claims, names, chores, first_ahead = {}, {}, 0, math.huge

local function hand_over(record, position)
    local stored = cmsgpack.unpack(redis.call('GET', keys.document(record.name)))
    table.insert(claims, {
        record.project, record.id, record.token, record.attempt, record.generation, record.failures,
        record.claims, record.digest, stored[1], stored[2],
        math.max(args.now_ms - record.due_ms, 0), record.trace, position >= first_ahead and 1 or 0,
    })
end

local function serve(project, record, size)
    if jobs.has_expired(record, args.now_ms) then
        chores = chores + 1
        jobs.expire(record)
    elseif records.is_part(record) and jobs.is_stray(record) then
        chores = chores + 1
        jobs.cancel(record)
    elseif not gates.admits(record) then
        chores = chores + 1
        places.take(record)
        places.block(record)
    else
        table.insert(names, record.name)
        if not record.is_resuming then
            stats.time(record.project, 'wait', args.now_ms - record.due_ms)
        end
        jobs.start(record, token .. #names, record.attempt + 1, record.claims + 1, lease_ms)
        hand_over(record, #names)
        sizes.subtract(room, size)
        project.running = project.running + 1
    end
end

-- A job that has run long is likely to go on, and waiting for it would idle the worker. What counts
-- as long grows with the line's wait, so the line's turn always comes.
local function could_soon_hold(size, waited_us)
    local soon = sizes.parse(sizes.format(all_room))
    for _, elder in ipairs(elders) do
        if elder.age_us > waited_us / 4 then
            sizes.subtract(soon, elder.size)
        end
    end
    return sizes.fits(size, soon)
end

local function makes_room_for(line, priority)
    local waited_us = args.now_us - line.turn_us
    if waited_us < PATIENCE_US[priority] or not could_soon_hold(line.size, waited_us) then
        return false
    end
    local holder = redis.call('GET', keys.held(line.name))
    return (not holder or holder == worker)
        and redis.call('SET', keys.held(line.name), worker, 'PX', HOLD_MS)
end

local function serves(line)
    local queue = places.parse(line).queue
    return (served == '' or served:find(',' .. queue:match(':(.*)') .. ',', 1, true))
        and not places.is_paused(line)
end

-- The lines that this worker could serve, the longest unserved first.
local function candidates(key)
    local flat = places.some(key, MAX_LINES)
    local lines = {}
    for position = 1, #flat, 2 do
        local name, size = flat[position], sizes.parse(flat[position])
        if sizes.fits(size, whole) and serves(name) then
            table.insert(lines, {name = name, size = size, turn_us = tonumber(flat[position + 1])})
        end
    end
    return lines
end

-- The project's next line, and its priority. A line that is served joins the end of its list.
local function next_line(project)
    while not project.lines[project.position] do
        project.rank = project.rank + 1
        local priority = places.PRIORITIES[project.rank]
        if not priority then
            return nil
        end
        project.key = places.lines(project.name, priority)
        project.lines, project.position = candidates(project.key), 1
    end
    project.position = project.position + 1
    return project.lines[project.position - 1], places.PRIORITIES[project.rank]
end

-- "served", "done" if it has nothing more for this worker, or "holds" if nobody else gets anything.
local function take_turn(project)
    for line, priority in next_line, project do
        local fits = sizes.fits(line.size, room)
        local record = (fits or line.was_served) and places.first(keys.line(line.name))
        if record and fits then
            serve(project, record, line.size)
            line.turn_us, line.was_served = args.now_us + #names + chores, true
            project.turn_us = line.turn_us
            redis.call('ZADD', project.key, 'XX', line.turn_us, line.name)
            table.insert(project.lines, line)
            return 'served'
        elseif not fits and (record or not line.was_served) and makes_room_for(line, priority) then
            return 'holds'
        end
    end
    return 'done'
end

local function ready_projects()
    local flat, projects = places.some(keys.ready, MAX_PROJECTS), {}
    for position = 1, #flat, 2 do
        local project = tallies.of_project(flat[position])
        project.name, project.turn_us = flat[position], tonumber(flat[position + 1])
        project.rank, project.lines, project.position = 0, {}, 1
        table.insert(projects, project)
    end
    return projects
end

local function neediest(projects)
    local best
    for _, project in ipairs(projects) do
        local is_capped = project.most_running > 0 and project.running >= project.most_running
        if not project.is_done and not is_capped and (not best or project.running < best.running
            or project.running == best.running and project.turn_us < best.turn_us) then
            best = project
        end
    end
    return best
end

local function share_out(projects)
    for project in neediest, projects do
        local outcome = (#names == most or chores == MAX_CHORES) and 'holds' or take_turn(project)
        if outcome == 'holds' then
            return
        elseif outcome == 'served' and #projects > 1 then
            redis.call('ZADD', keys.ready, 'XX', project.turn_us, project.name)
        end
        project.is_done = outcome == 'done'
    end
end

-- One whose start need not follow its claim at once, and that can bear the loss of its worker.
local function can_be_ahead(record)
    return args.now_ms - record.due_ms >= BACKLOG_MS and not record.gate and record.expires_ms == 0
        and not record.at_most_once and not record.is_resuming
end

-- The line that would have all of the worker's next turns, if there is one.
local function sole_line(projects)
    local project = #projects == 1 and projects[1].most_running == 0 and projects[1]
    for _, priority in ipairs(project and places.PRIORITIES or {}) do
        local key = places.lines(project.name, priority)
        local lines = candidates(key)
        if lines[1] then
            return not lines[2] and could_soon_hold(lines[1].size, 0) and lines[1], key
        end
    end
end

-- A worker that is quick with its jobs gets its next ones too, so that calls carry many.
local function serve_ahead(projects)
    local line, lines_key = sole_line(projects)
    local key = line and keys.line(line.name)
    local count = line and math.min(most_ahead, most - #names, redis.call('ZCARD', key) / 4) or 0
    first_ahead = #names + 1
    if count < 1 then
        return
    end
    for _, name in ipairs(redis.call('ZRANGE', key, 0, math.floor(count) - 1)) do
        local record = records.load(name)
        if not can_be_ahead(record) then
            return
        end
        serve(projects[1], record, line.size)
        if #names == first_ahead then
            redis.call('ZADD', lines_key, 'XX', args.now_us + #names + chores, line.name)
        end
    end
end

if server.run() ~= known_run then
    return {REJOIN_MS, claims}
end

-- A worker that lost the reply asks again with the same token, and gets the same jobs.
local last = redis.call('GET', keys.claim(worker))
last = last and cmsgpack.unpack(last)
if last and last[1] == token then
    first_ahead = last[3]
    for position, name in ipairs(last[2]) do
        local record = records.fenced(name, token .. position)
        if record then
            sets.add(keys.leases, args.now_ms + lease_ms, name)
            hand_over(record, position)
        end
    end
    return {0, claims}
end

local settling_ms = server.settling_ms()
if settling_ms > 0 then
    return {settling_ms, claims}
end

local again_ms = jobs.run_timers(MAX_CHORES)
local projects = ready_projects()
share_out(projects)
if most_ahead > 0 then
    serve_ahead(projects)
end
if #names > 0 then
    local packed = cmsgpack.pack({token, names, first_ahead})
    redis.call('SET', keys.claim(worker), packed, 'PX', lease_ms)
end
again_ms = (#names == most or chores >= MAX_CHORES) and 0 or again_ms
return {again_ms, claims, 1 - redis.call('EXISTS', keys.ready)}
