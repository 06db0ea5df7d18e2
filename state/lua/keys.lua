-- Every key. A job's or a batch's `name` is "PROJECT:ID"; a project's name holds no colon.
-- A strand is "PROJECT:QUEUE:PRIORITY", a line "STRAND:SIZE", and a gate "PROJECT:CONCURRENCY KEY".
local keys = {
    fleet = 'mf:fleet', -- the id of the fleet that this Redis belongs to
    run = 'mf:run', -- which run of Redis last saw this data: see server.lua
    settling = 'mf:settling', -- there for a few seconds after that has changed
    catalog_run = 'mf:catalog-run', -- the run in which the catalog last matched the object store
    catalog_turn = 'mf:catalog-turn', -- there while somebody sees to that
    indexes = 'mf:indexes', -- set: the names of those there may be
    weeding = 'mf:weeding', -- the index that has many entries to weed
    schedules_run = 'mf:schedules-run', -- as `catalog_run`, for the schedules, which come last
    schedules_turns = 'mf:schedules-turns', -- sorted set: projects, by when to see to their ticks
    schedules_awake = 'mf:schedules-awake', -- since when ticks have been taken without a break
    ready = 'mf:ready', -- sorted set: projects with ready jobs, by their last turn
    depths = 'mf:depths', -- hash: a strand to the weight of its ready jobs
    parked = 'mf:parked', -- hash: a project to the bytes of its delayed and blocked jobs
    timers = 'mf:timers', -- sorted set: "due", "expiry" or "unsent JOB"; "gate GATE"; "flow JOB"
    leases = 'mf:leases', -- sorted set: running jobs, by when their lease ends
    pins = 'mf:pins', -- hash: a job to how many reasons there are to keep it past its retention
    paused = 'mf:paused', -- set: "PROJECT:QUEUE"
    offsets = 'mf:offsets', -- hash: "TOPIC:PARTITION" to "NEXT OFFSET:TIME OF THE ONE BEFORE"
    workers = 'mf:workers', -- hash: a worker to what it says of itself, as JSON
    workers_seen = 'mf:workers:seen', -- sorted set: workers, by when they were last heard
    sweep = 'mf:sweep', -- there until the next sweep is due
    sizes = 'mf:sizes', -- sorted set: the sizes of workers, by when each was last seen
    base = 'mf:base', -- the digest of the template `base`
    outbox = 'mf:outbox', -- stream: events on their way to Kafka
    outbox_bytes = 'mf:outbox:bytes',
    outbox_holder = 'mf:outbox:holder',
    hooks_due = 'mf:hooks:due', -- sorted set: deliveries, by their next try or their lease's end
    hook_gates = 'mf:hooks:gates', -- hash: see hooks.lua
    hook_serial = 'mf:hooks:serial',
    live_hosts = 'mf:live-hosts', -- hash: a worker to how its live sandboxes are reached
    live_leases = 'mf:live-leases', -- sorted set: those workers, by when their lease ends
    lives_placed = 'mf:lives-placed', -- sorted set: the sandboxes that they hold, by since when
    lives_due = 'mf:lives-due', -- sorted set: "PROJECT:ID" of those with saved files, by age
}

-- How long a silent worker stays in `workers` and `workers_seen`.
keys.WORKER_MEMORY_MS = 15000

-- Each of these is a function from a name to its key.
for kind, prefix in pairs({
    record = 'mf:j:', -- by job: see records.lua
    document = 'mf:d:', -- by job, from admission until it succeeds: {template's digest, document}
    outcome = 'mf:o:', -- by job, once final: {outcome, end of stdout, end of stderr}
    attempts = 'mf:a:', -- by job: see attempts.lua
    bookmark = 'mf:bookmark:', -- by batch whose submit has not finished: its client's sample
    bookmarks = 'mf:bookmarks:', -- by "PROJECT:SOURCE": sorted set of such batches, by time
    batch = 'mf:b:', -- by batch: hash of counts by state, and its intake
    batch_index = 'mf:bi:', -- by batch: sorted set of the index's pages that have its jobs
    index = 'mf:pages:', -- by project, or "PROJECT:pipelines": see listing.lua
    index_cursor = 'mf:index-cursor:', -- the same: how far upkeep has weeded it
    page_ids = 'mf:page-ids:', -- by "INDEX:PAGE"
    page_states = 'mf:page-states:', -- the same
    page_terms = 'mf:page-terms:', -- the same
    queues = 'mf:queues:', -- by project: set of its queues
    stats = 'mf:stats:', -- by project: see stats.lua
    stats_tick = 'mf:stats-tick:', -- by "PROJECT:TIME": the same
    counts = 'mf:counts:', -- by project or "PROJECT:QUEUE": hash of its unfinished jobs' counts
    reserved = 'mf:reserved:', -- by project with a quota: sorted set of reservations, by expiry
    catalog = 'mf:catalog:', -- by "KIND:PROJECT": see catalog.lua
    creating = 'mf:creating:', -- by "KIND:PROJECT:NAME": there while a request makes that entry
    catalog_names = 'mf:catalog-names:', -- the same: sorted set of the names that are not deleted
    schedules = 'mf:schedules:', -- by project: hash of each schedule's state; see schedules.lua
    schedules_due = 'mf:schedules-due:', -- by project: sorted set of them, by when each is due
    schedule_history = 'mf:schedule-history:', -- by "PROJECT:SCHEDULE": the same
    schedule_endings = 'mf:schedule-endings:', -- by project: sorted set of "STATE SCHEDULE"
    schedule_blobs = 'mf:schedule-blobs:', -- by project: sorted set of "DIGEST SCHEDULE"
    scheduler = 'mf:scheduler:', -- by dispatcher: there while it works on ticks
    open = 'mf:open:', -- by "TOPIC:PARTITION": sorted set of unfinished jobs, by offset
    lines = 'mf:lines:', -- by "PROJECT:PRIORITY": sorted set of lines with jobs, by last turn
    line = 'mf:line:', -- by line: sorted set of ready jobs, by when they were due
    blocked = 'mf:blocked:', -- by gate: sorted set of the jobs that wait at it
    inside = 'mf:inside:', -- by gate: how many of its jobs run
    starts = 'mf:starts:', -- by gate: list of when its last jobs started, newest first
    flow = 'mf:flow:', -- by pipeline that runs: hash of its steps: see flows.lua
    parts = 'mf:parts:', -- by pipeline: set of the jobs that it keeps from expiring
    items = 'mf:items:', -- by "PIPELINE~STEP": list of its items, in pages
    open_parts = 'mf:open-parts:', -- the same: set of its unfinished jobs
    due_parts = 'mf:due-parts:', -- the same, if it follows another: list of the items that are due
    cache = 'mf:cache:', -- by "PROJECT:DIGEST": the job that did that work, and its token
    blob = 'mf:blob:', -- by "PROJECT:DIGEST": the name of a copy in the object store
    held = 'mf:held:', -- by line: the worker that is making room for it
    events = 'mf:events:', -- by project that is listened to: stream of its latest events
    event_window = 'mf:event-window:', -- the same: see events.lua
    hook = 'mf:hook:', -- by delivery: see hooks.lua
    hook_default = 'mf:hook-default:', -- by project: hash of each type of event to its URL
    hook_index = 'mf:hook-index:', -- by project or "PROJECT:SUBJECT": sorted set of deliveries
    hook_line = 'mf:hook-line:', -- by gate of hooks.lua: list of the deliveries that wait at it
    build = 'mf:build:', -- by build that a dispatcher carries out: see builds.lua
    build_log = 'mf:build-log:', -- the same: list of its lines
    builds = 'mf:builds:', -- by project: sorted set of those, by when each was announced
    claim = 'mf:claim:', -- by worker: its last claim
    live = 'mf:live:', -- by live sandbox's id: see lives.lua
    live_commands = 'mf:live-commands:', -- the same: sorted set of its commands' records, by id
    live_once = 'mf:live-once:', -- by "PROJECT:KEY": the sandbox that was made under that key
    lives = 'mf:lives:', -- by project: sorted set of the ids of those that run or can again
    past_lives = 'mf:past-lives:', -- the same, of the others
    active_lives = 'mf:active-lives:', -- by project: set of those that a worker holds
    held_lives = 'mf:held-lives:', -- the same, by worker
}) do
    keys[kind] = function(name)
        return prefix .. name
    end
end

-- While the job runs: see log_append.lua. `log` is "stdout", "stderr", or either with ".LANE".
function keys.log(name, log)
    return 'mf:' .. log .. ':' .. name
end

return keys
