-- Makes the jobs of a pipeline's steps. Their ids follow from the step and the item, so a job that
-- is there already, after a retry or a loss of data, is taken as it stands, and none runs twice.
local parts = {}

local MAX_ITEMS = 100000
local NO_PAGE = '\192' -- nil, as msgpack
local ARRAY_16 = 0xdc -- starts a list of 16 or more, before its length in two bytes

local function recipe_of(pipeline, step)
    local label = steps.label(pipeline, step.name)
    memo.recipes[label] = memo.recipes[label]
        or cmsgpack.unpack(redis.call('HGET', keys.flow(pipeline.name), 'job ' .. step.name))
    return memo.recipes[label]
end

function parts.name(pipeline, step, index)
    return steps.label(pipeline, step.name) .. (step.kind == 'one' and '' or '~' .. index)
end

-- What part_read() takes. The job's own document and its page of items are not unpacked here.
local function document_of(pipeline, step, index, recipe)
    local page = step.kind ~= 'one' and redis.call('LINDEX',
        keys.items(steps.label(pipeline, step.origin)), math.floor(index / step.page_size))
    local part = {
        pipeline = pipeline.id, step = step.name, kind = step.kind, index = index,
        position = index % step.page_size, source = step.source, takes = step.takes,
        cache = step.cache, always = step.always,
    }
    return '\131\163job' .. recipe.document .. '\164page' .. (page or NO_PAGE) .. '\164part'
        .. cmsgpack.pack(part)
end

-- Whether what comes after this final job may run.
function parts.passes(step, record)
    return record.stage == 'succeeded'
        or record.stage == 'failed' and step.allow_failure and record.reason ~= 'dependency_failed'
end

-- Whether a retry of the pipeline leaves this job's ending as it is.
local function stands(pipeline, step, record)
    return record.generation >= pipeline.generation
        or not step.reruns and parts.passes(step, record)
end

local function hold(pipeline, record)
    if redis.call('SADD', keys.parts(pipeline.name), record.name) == 1 then
        records.pin(record.name, 1)
    end
end

-- `blocker` names the step whose failure keeps this job from running, if any.
function parts.release(pipeline, step, index, blocker)
    local name, recipe = parts.name(pipeline, step, index), recipe_of(pipeline, step)
    local record, job = records.load(name), recipe.job
    if record and record.digest ~= pipeline.digest then
        records.erase(name) -- An earlier pipeline had the id.
        record = nil
    end
    job.id, job.digest, job.generation = name:match(':(.*)'), pipeline.digest, pipeline.generation
    job.trace = pipeline.trace
    local is_new = not record
    record = record or records.new(pipeline.project, job, args.now_ms)
    hold(pipeline, record)
    redis.call('SADD', keys.open_parts(steps.label(pipeline, step.name)), name)
    records.join(record, pipeline.id .. '~' .. step.name)

    if records.is_final(record) and not stands(pipeline, step, record) then
        jobs.reopen(record, pipeline.generation)
    elseif not is_new then
        records.save(record)
        records.keep(name, nil)
        return records.is_final(record) and table.insert(memo.news, {'end', record})
    end
    if blocker then
        jobs.fail(record, 'dependency_failed', 'step "' .. blocker .. '" did not succeed')
    else
        jobs.admit(record, job, recipe.template, document_of(pipeline, step, index, recipe),
            args.now_ms)
    end
end

-- A final job's outcome as far as its outputs, which are too many to unpack at once; then the
-- packed outcome, and the offset in it of the first output. Relies on outcome_pack()'s order.
function parts.outcome(record)
    local ending = record and records.ending(record)
    local packed, fields, offset = ending and ending[1] or '', {}, 1
    for _ = 1, (packed:byte() or 0) % 16 do
        local key
        offset, key = cmsgpack.unpack_one(packed, offset)
        if key == 'outputs' then
            return fields, packed, offset + (packed:byte(offset + 1) == ARRAY_16 and 3 or 1)
        end
        offset, fields[key] = cmsgpack.unpack_one(packed, offset)
    end
    return fields
end

-- Makes items of up to `most` more of the files that `source`'s job number `step.gathered` wrote,
-- and moves on to the next job after the last. Returns their count, or nothing if too many.
function parts.gather_files(pipeline, step, source, most)
    local record = records.load(parts.name(pipeline, source, step.gathered))
    local outcome, packed, start = parts.outcome(record)
    local offsets, key = outcome.offsets or {}, keys.items(steps.label(pipeline, step.name))
    local taken, at = unpack(step.bookmark or {0, start})
    if redis.call('LLEN', key) + #offsets - taken > MAX_ITEMS then
        return nil
    end
    local files, folder = {}, source.kind == 'one' and '' or step.gathered .. '/'
    for position = taken + 1, math.min(taken + most, #offsets) do
        local file
        at, file = cmsgpack.unpack_one(packed, at)
        file.job, file.token, file.offset = record.id, record.token, offsets[position]
        file.path = folder .. file.path
        table.insert(files, cmsgpack.pack(file))
    end
    if #files > 0 then
        redis.call('RPUSH', key, unpack(files))
    end
    step.bookmark = taken + #files < #offsets and {taken + #files, at} or nil
    step.gathered = step.gathered + (step.bookmark and 0 or 1)
    return #files
end

-- Lets up to `most` of a final pipeline's jobs expire with it. Returns how many there were.
function parts.let_go(pipeline, most)
    local names = redis.call('SPOP', keys.parts(pipeline.name), most)
    for _, name in ipairs(names) do
        records.pin(name, -1)
        records.keep(name, pipeline.finished_ms)
    end
    return #names
end

return parts
