#!lua flags=no-writes
-- ARGV: for each attempt: project, id, token.
-- Reply: for each, 1 if it is running or on record.
local reply = {}

while args.remain() do
    local record, token = records.load(args.name()), args.text()
    table.insert(reply, record and attempts.has_token(record, token) and 1 or 0)
end
return reply
