#!lua flags=allow-oom
-- ARGV: kind, project, name.
-- Reply: {"ok", the JSON or ""}, or that of catalog.stale_reply().
if not catalog.is_current() then
    return catalog.stale_reply()
end
local _, json = catalog.get(args.name(), args.text())
return {'ok', json or ''}
