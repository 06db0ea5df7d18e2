-- Redis runs these scripts, in Lua 5.1.
std = "lua51"
max_line_length = 100
read_globals = {
    "ARGV", "bit", "cjson", "cmsgpack", "redis",
    -- The shared modules, which are put in front of a script as locals when it is embedded.
    "args", "keys", "notices", "server",
    "catalog", "tallies", "outbox", "hooks", "events", "schedules", "ticks",
    "records", "attempts", "sizes", "places", "gates", "jobs",
    "steps", "parts", "lives", "builds",
}
files["state/lua/epilogue.lua"] = {read_globals = {"script_reply"}}
