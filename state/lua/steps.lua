-- The steps of a pipeline that runs, in one hash. Under "step NAME" each has its plan (see
-- plan_of() in submission_pipeline.c) and how far it has come; under "job NAME" what its jobs are
-- made from. "open" counts the steps that have not ended, and "cause" is the first failure.
local steps = {}

function steps.load(pipeline, name)
    local packed = redis.call('HGET', keys.flow(pipeline.name), 'step ' .. name)
    return packed and cmsgpack.unpack(packed) or nil
end

function steps.save(pipeline, step)
    redis.call('HSET', keys.flow(pipeline.name), 'step ' .. step.name, cmsgpack.pack(step))
end

-- Its jobs' batch, and the start of their names.
function steps.label(pipeline, name)
    return pipeline.name .. '~' .. name
end

-- What pipeline_format() takes: each step as users see it, packed.
function steps.summary(pipeline)
    local list = {}
    for name in pipeline.steps:gmatch('%S+') do
        local step = steps.load(pipeline, name)
        if step then
            local running = step.state == 'running'
                and redis.call('HGET', keys.batch(steps.label(pipeline, name)), 'running')
            table.insert(list, {
                name = name, state = step.state, reason = step.reason, needs = step.needs,
                kind = step.kind, total = step.total, span = step.span, ended = step.ended,
                running = math.max(tonumber(running or 0), 0),
            })
        end
    end
    return cmsgpack.pack(list)
end

return steps
