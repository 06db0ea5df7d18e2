-- Follows every script, and writes what the modules have gathered.
tallies.flush()
notices.flush()
return script_reply
