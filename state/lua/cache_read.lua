#!lua flags=no-writes
-- ARGV: project, the digest of some work.
-- Reply: the view of a job that did it and still has its result, or {}.
local entry = redis.call('GET', keys.cache(args.name()))
local name, token = (entry or ' '):match('^(.*) (.*)$')
local record = entry and records.load(name)
local is_good = record and record.stage == 'succeeded' and record.token == token
return is_good and records.view(record, records.ending(record)) or {}
