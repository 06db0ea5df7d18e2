-- Redis runs these scripts, in Lua 5.1.
std = "lua51"
max_line_length = 100
read_globals = {
    "bit", "cjson", "cmsgpack", "redis", "struct",
    -- The shared modules, which a script sees as locals.
    "args", "keys", "notices", "server",
    "catalog", "tallies", "outbox", "hooks", "events", "schedules", "ticks",
    "records", "attempts", "sizes", "places", "gates", "jobs",
    "steps", "parts", "lives", "builds", "flows", "listing", "stats", "sets",
}
globals = {"memo"}
files["state/lua/register.lua"] = {read_globals = {"LIBRARY", "build"}}
files["tests/unit/*.lua"] = {read_globals = {"ARGV"}}
