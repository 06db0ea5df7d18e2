#!lua flags=allow-oom
-- Extends leases.
-- ARGV: lease in ms; then for each attempt: project, id, token.
-- Reply: the tokens that no longer hold their jobs.
local lease_ms = args.number()
local lost = {}

while args.remain() do
    local name, token = args.name(), args.text()
    if records.fenced(name, token) then
        redis.call('ZADD', keys.leases, args.now_ms + lease_ms, name)
    else
        table.insert(lost, token)
    end
end
return lost
