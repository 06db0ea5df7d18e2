#!lua flags=no-writes
-- Lists a project's deliveries, newest first.
-- ARGV: project, subject or "", state or "", cursor or 0, how many at most.
-- Reply: {cursor or 0, {{id, type, subject, URL, state, created, due, tries}, ...}}, where a try is
--        {when, its ms, the HTTP status, the error}.
local MAX_LOOKS = 250

local project, subject, state = args.text(), args.text(), args.text()
local cursor, most = args.text(), args.number()

local index = keys.hook_index(subject == '' and project or project .. ':' .. subject)
local from = cursor == '0' and '+inf' or '(' .. cursor
local listed = redis.call('ZRANGE', index, from, '-inf', 'BYSCORE', 'REV', 'WITHSCORES', 'LIMIT', 0,
    MAX_LOOKS + 1)

local found = {}
for i = 1, #listed, 2 do
    if #found == most or i > 2 * MAX_LOOKS then
        return {tonumber(listed[i - 1]), found}
    end
    local hook = hooks.load(project .. ':' .. listed[i])
    if hook and (state == '' or hook.state == state) then
        table.insert(found, {
            listed[i], hook.type, hook.subject, hook.url, hook.state, hook.created_ms,
            hook.due_ms or 0, hook.tries,
        })
    end
end
return {0, found}
