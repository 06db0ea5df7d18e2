#!lua flags=allow-oom
-- Extends leases.
-- ARGV: the run that the worker knows, lease in ms; then for each attempt: project, id, token.
-- Reply: for each attempt "held", "cancelled" or "lost"; or {} until the worker has rejoined.
local known_run, lease_ms = args.text(), args.number()
local standings = {}
if server.run() ~= known_run then
    return standings
end

while args.remain() do
    local record = records.fenced(args.name(), args.text())
    if record then
        sets.add(keys.leases, args.now_ms + lease_ms, record.name)
    end
    table.insert(standings, not record and 'lost' or record.is_cancelled and 'cancelled' or 'held')
end
return standings
