#!lua flags=no-writes
-- Reply: {the projects, workers, the outbox's events and bytes, Redis's bytes in use and at most}.
local projects = redis.call('ZRANGE', keys.catalog_names(catalog.PROJECTS), 0, -1)
if not catalog.has(catalog.PROJECTS, 'default') then
    table.insert(projects, 'default')
end
return {
    projects,
    redis.call('ZCOUNT', keys.workers_seen, args.now_ms - keys.WORKER_MEMORY_MS, '+inf'),
    redis.call('XLEN', keys.outbox),
    tonumber(redis.call('GET', keys.outbox_bytes) or 0),
    server.memory(),
}
