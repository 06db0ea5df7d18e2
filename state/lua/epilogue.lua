-- Follows every script, and writes what the modules have gathered.
batches.flush()
notices.flush()
return script_reply
