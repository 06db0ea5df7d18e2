#!lua flags=allow-oom
-- ARGV: project, orders from prepare.lua.
local project = args.text()

while args.remain() do
    jobs.obey_cancel(project, args.text())
end
