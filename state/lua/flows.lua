-- Moves pipelines on. It runs at the end of a script that has news for it, so a step is released in
-- the same change that ends the last job before it. What is too much for one script is left to a
-- timer.
local flows = {}

local EFFORT = 40 -- jobs to make, cancel or let go
local FILES_PER_EFFORT = 10
local LET_GO_AT_ONCE = 100

local effort_left -- kept between calls

-- One that this script has touched: {record, steps by name, names of steps to look at}.
local function flow_of(name)
    if memo.flows[name] == nil then
        local record = records.load(name)
        memo.flows[name] = record and records.is_pipeline(record)
            and {record = record, steps = {}, stirred = {}} or false
    end
    return memo.flows[name]
end

local function step_of(flow, name)
    flow.steps[name] = flow.steps[name] or steps.load(flow.record, name)
    return flow.steps[name]
end

local function stir(flow, name)
    flow.stirred[name] = true
end

local function stir_all(flow)
    for name in flow.record.steps:gmatch('%S+') do
        stir(flow, name)
    end
end

local function erase(pipeline)
    if redis.call('UNLINK', keys.flow(pipeline.name)) == 0 then
        return
    end
    for name in pipeline.steps:gmatch('%S+') do
        local label = steps.label(pipeline, name)
        redis.call('UNLINK', keys.items(label), keys.open_parts(label), keys.due_parts(label))
    end
end

-- A step that follows another waits for none of its jobs but the partner, and shares its items.
local function link(flow, step)
    for _, name in ipairs(step.needs) do
        local needed = flow.steps[name]
        if step.kind == 'follow' and name == step.source then
            table.insert(needed.followers, step.name)
            step.origin, step.page_size, step.total = needed.origin, needed.page_size, needed.total
        else
            table.insert(needed.dependents, step.name)
            step.waiting = step.waiting + 1
        end
    end
end

local function start(flow, submitted, templates)
    local pipeline, next_template = flow.record, (templates .. ','):gmatch('(%x*),')
    erase(pipeline)
    flow.steps = {}
    for _, each in ipairs(submitted) do
        local step, name = each.plan, each.job.id
        step.name, step.origin, step.state, step.reason = name, name, 'queued', ''
        step.dependents, step.followers, step.takes = {}, {}, {}
        step.waiting, step.released, step.span, step.gathered = 0, 0, 0, 0
        step.ended = {succeeded = 0, failed = 0, cancelled = 0}
        flow.steps[name] = step
        link(flow, step)
        redis.call('HSET', keys.flow(pipeline.name), 'job ' .. name,
            cmsgpack.pack({job = each.job, template = next_template(), document = each.document}))
        for _, page in ipairs(each.pages) do
            redis.call('RPUSH', keys.items(steps.label(pipeline, name)), page)
        end
    end
    redis.call('HSET', keys.flow(pipeline.name), 'open', #submitted)
    stir_all(flow)
end

local function note_cause(flow, reason, message)
    redis.call('HSETNX', keys.flow(flow.record.name), 'cause', cmsgpack.pack(reason, message))
end

local function note_failure(flow, step, record)
    local outcome = parts.outcome(record)
    local where = step.kind == 'one' and '' or ', item ' .. record.id:match('%d+$') .. ','
    note_cause(flow, record.stage == 'cancelled' and 'dependency_failed' or record.reason,
        string.format('step "%s"%s %s', step.name, where, record.stage == 'cancelled'
            and 'was cancelled' or 'failed: ' .. (outcome.message or record.reason)))
end

local function count_end(flow, record)
    local name, index = record.id:match('^[^~]*~([^~]*)~?(%d*)$')
    if redis.call('SREM', keys.open_parts(steps.label(flow.record, name)), record.name) == 0 then
        return
    end
    local step = step_of(flow, name)
    local passes = parts.passes(step, record)
    step.ended[record.stage] = step.ended[record.stage] + 1
    step.reason = step.reason ~= '' and step.reason or record.reason
    if not passes and not step.blocks then
        step.blocks = true
        note_failure(flow, step, record)
    end
    for _, follower in ipairs(step.followers) do
        redis.call('RPUSH', keys.due_parts(steps.label(flow.record, follower)),
            (passes and '+' or '-') .. index)
        stir(flow, follower)
    end
    stir(flow, name)
end

-- A step that ended early has told its own followers how many items they get.
local function set_total(flow, step, total)
    if step.is_over then
        return
    end
    step.total = total
    for _, name in ipairs(step.followers) do
        set_total(flow, step_of(flow, name), total)
        stir(flow, name)
    end
end

local function gather(flow, step)
    local source = step_of(flow, step.source)
    while step.gathered < source.span and effort_left > 0 do
        local most = math.ceil(effort_left * FILES_PER_EFFORT)
        local count = parts.gather_files(flow.record, step, source, most)
        if not count then
            step.blocks, step.reason = true, 'invalid'
            note_cause(flow, 'invalid', 'step "' .. step.name .. '" has more than 100000 files')
            return set_total(flow, step, 0)
        end
        effort_left = effort_left - 1 - count / FILES_PER_EFFORT
    end
    if step.gathered == source.span then
        set_total(flow, step, redis.call('LLEN', keys.items(steps.label(flow.record, step.name))))
    end
end

local function unfinished(step)
    return step.released - step.ended.succeeded - step.ended.failed - step.ended.cancelled
end

-- The next item that may have its job, and the step that keeps it from running; or nothing.
local function next_item(flow, step)
    if step.kind ~= 'follow' then
        return step.released < step.total and step.released or nil, step.blocker
    end
    local due = redis.call('LPOP', keys.due_parts(steps.label(flow.record, step.name)))
    return due and tonumber(due:sub(2)),
        due and due:sub(1, 1) == '-' and not step.always and step.source or nil
end

local function release(flow, step)
    while effort_left > 0 and unfinished(step) < step.parallel do
        local index, blocker = next_item(flow, step)
        if not index then
            return
        end
        parts.release(flow.record, step, index, blocker)
        step.state, step.released = 'running', step.released + 1
        step.span, effort_left = math.max(step.span, index + 1), effort_left - 1
    end
end

-- Jobs that are told to stop stay in the set until they have, so a cursor goes through it once.
-- After a loss of data, some may be of a retry whose message is still to come again.
local function cancel_jobs(flow, step)
    local key = keys.open_parts(steps.label(flow.record, step.name))
    while step.cursor ~= '0' and effort_left > 0 do
        local names
        step.cursor, names = unpack(redis.call('SSCAN', key, step.cursor or '0', 'COUNT', 20))
        for _, name in ipairs(names) do
            local record = records.load(name)
            if not records.is_final(record) and not record.is_cancelled
                and record.generation <= flow.record.generation then
                jobs.cancel(record)
            end
        end
        effort_left = effort_left - #names
    end
end

-- `lacks_jobs` if the step was skipped or stopped, so that its followers lack partners.
local function tell_others(flow, step, lacks_jobs)
    for _, name in ipairs(step.dependents) do
        local dependent = step_of(flow, name)
        dependent.waiting = dependent.waiting - 1
        dependent.blocker = dependent.blocker or step.blocks and not dependent.always and step.name
            or nil
        table.insert(dependent.takes,
            {step = step.name, count = step.kind ~= 'one' and step.span or nil})
        stir(flow, name)
    end
    for _, name in ipairs(step.followers) do
        local follower = step_of(flow, name)
        if lacks_jobs and not follower.always then
            follower.blocker = follower.blocker or step.name
        end
        follower.has_all = true
        set_total(flow, follower, step.released)
        stir(flow, name)
    end
end

local function conclude(flow, step, is_stopped)
    local ended = step.ended
    if step.blocker and not is_stopped then
        step.blocks, step.reason = true, 'dependency_failed'
    end
    local was_halted = is_stopped and (step.released ~= step.total or step.blocker ~= nil)
    local is_cut_short = ended.cancelled > 0 or was_halted
    step.state = step.reason ~= '' and 'failed' or is_cut_short and 'cancelled' or 'succeeded'
    step.blocks, step.is_over = step.blocks or is_cut_short, true
    tell_others(flow, step, was_halted or step.released == 0 and step.blocks)
    flow.open = redis.call('HINCRBY', keys.flow(flow.record.name), 'open', -1)
end

local function work(flow, step)
    if step.is_over or step.waiting > 0 then
        return
    end
    local is_stopped = flow.record.is_cancelled and not step.always
    -- A fan-out that cannot run makes no jobs only to fail them.
    local is_skipped = step.blocker and step.kind ~= 'one'
    if is_stopped then
        cancel_jobs(flow, step)
    elseif not is_skipped then
        if step.kind == 'files' and step.total < 0 then
            gather(flow, step)
        end
        release(flow, step)
    end
    local has_released_all = step.released == step.total and (step.kind ~= 'follow' or step.has_all)
    if unfinished(step) == 0 and (is_stopped or is_skipped or has_released_all) then
        conclude(flow, step, is_stopped)
    elseif effort_left <= 0 then
        flow.is_behind = true
    end
end

local function close(flow)
    local pipeline = flow.record
    local cause = redis.call('HGET', keys.flow(pipeline.name), 'cause')
    local reason, message = '', nil
    if pipeline.is_cancelled then
        message = 'cancelled'
    elseif cause then
        reason, message = cmsgpack.unpack(cause)
    end
    local outcome = cmsgpack.pack({message = message, outputs = {}})
    jobs.finish(pipeline, reason, -1, {outcome, steps.summary(pipeline), ''})
end

local function take_news(kind, record, ...)
    local flow = flow_of(record.project .. ':' .. record.id:match('^[^~]*'))
    if not flow or flow.record.stage ~= 'flowing' then
        return
    elseif kind == 'start' then
        start(flow, ...)
    elseif kind == 'end' then
        count_end(flow, record)
    else
        stir_all(flow)
    end
end

local function work_on(flow)
    while next(flow.stirred) do
        local name = next(flow.stirred)
        flow.stirred[name] = nil
        work(flow, step_of(flow, name))
    end
end

local function settle(flow)
    local pipeline = flow.record
    for _, step in pairs(flow.steps) do
        steps.save(pipeline, step)
    end
    if flow.open == 0 then
        close(flow)
    end
    if records.is_final(pipeline) then
        erase(pipeline)
        flow.is_behind = parts.let_go(pipeline, LET_GO_AT_ONCE) == LET_GO_AT_ONCE
    end
    if flow.is_behind then
        places.set_timer('flow ' .. pipeline.name, args.now_ms)
    end
end

-- Acts on memo.news, whose items are {"start", pipeline's record, its steps, their templates},
-- {"end", record of one of its jobs}, {"cancel", its record}, or {"go on", its record}.
function flows.run()
    effort_left = EFFORT
    while memo.news[1] do
        local news = memo.news
        memo.news = nil
        for _, item in ipairs(news) do
            take_news(unpack(item))
        end
        for _, flow in pairs(memo.flows) do
            if flow then
                work_on(flow)
            end
        end
    end
    for _, flow in pairs(memo.flows) do
        if flow then
            settle(flow)
        end
    end
end

return flows
