-- Redis's copy of the catalog: see catalog.h. A shelf is "KIND:PROJECT", and a hash of each name to
-- its stamp, as 16 digits, and then its JSON. A name that was deleted has a stamp alone.
local catalog = {}

local STAMP_LENGTH = 16
local TURN_MS = 3000
catalog.PROJECTS = 'project:-'
catalog.KINDS_OF_A_PROJECT = {'key', 'secret', 'template', 'sandbox', 'schedule'}

-- The stamp, or 0; and the JSON, or nothing.
function catalog.get(shelf, name)
    local entry = redis.call('HGET', keys.catalog(shelf), name) or '0'
    return tonumber(entry:sub(1, STAMP_LENGTH)),
        #entry > STAMP_LENGTH and entry:sub(STAMP_LENGTH + 1) or nil
end

function catalog.set(shelf, name, stamp, json)
    redis.call('HSET', keys.catalog(shelf), name, string.format('%016d', stamp) .. json)
    if json == '' then
        redis.call('ZREM', keys.catalog_names(shelf), name)
    else
        redis.call('ZADD', keys.catalog_names(shelf), 0, name)
    end
end

function catalog.has(shelf, name)
    return redis.call('ZSCORE', keys.catalog_names(shelf), name) ~= false
end

function catalog.has_project(project)
    return project == 'default' or catalog.has(catalog.PROJECTS, project)
end

function catalog.was_deleted(project)
    return redis.call('HSTRLEN', keys.catalog(catalog.PROJECTS), project) == STAMP_LENGTH
end

-- A Redis that lost its last seconds may have a revoked key again, until it has been refilled.
function catalog.is_current()
    local known = memo.catalog
    known.is_current = known.is_current or redis.call('GET', keys.catalog_run) == server.run()
    return known.is_current
end

-- What to reply while it is not: the run to refill it for, to one caller at a time.
function catalog.stale_reply()
    local has_turn = redis.call('SET', keys.catalog_turn, 1, 'NX', 'PX', TURN_MS)
    return {'stale', has_turn and server.run() or ''}
end

-- The digest that a job's template stands for now, or nothing.
function catalog.template(project, name)
    if name == 'base' then
        memo.catalog.base = memo.catalog.base or redis.call('GET', keys.base) or nil
        return memo.catalog.base
    end
    local _, json = catalog.get('template:' .. project, name)
    return json and cjson.decode(json).digest or name:match('^sha256:(%x+)$')
end

-- The digest of a job's template, or those of a pipeline's steps with commas between them. `base`
-- never changes, so it may be left as "".
function catalog.pins(project, job, with_base)
    local pins = {}
    for position, step in ipairs(job.steps or {{job = job}}) do
        local name = step.job.template
        pins[position] = (with_base or name ~= 'base') and catalog.template(project, name) or ''
    end
    return table.concat(pins, ',')
end

-- Whether a job names anything that only a current catalog can vouch for.
function catalog.is_needed_by(job)
    return job.steps or job.secrets ~= ''
        or job.template ~= 'base' and not job.template:find(':', 1, true)
end

-- Nothing if the project has all that a job names; or else the field at fault, and why.
function catalog.lack(project, job)
    if job.template ~= 'base' and not catalog.template(project, job.template) then
        return 'template', 'there is no template "' .. job.template .. '"'
    end
    for name in job.secrets:gmatch('%S+') do
        if not catalog.has('secret:' .. project, name) then
            return 'secrets', 'there is no secret "' .. name .. '"'
        end
    end
end

return catalog
