-- A build's record: a hash of its `status`, a `note` in JSON, and when its lease `ends`, or 0.
local builds = {}

builds.ABSENT = {'not_found', 'there is no such build; its record is kept for a day'}

-- Its status, which is "lapsed" after its lease and "" if there is no such build, and its note.
function builds.read(name)
    local record = redis.call('HMGET', keys.build(name), 'status', 'note', 'ends')
    local status, note, ends = record[1], record[2], tonumber(record[3]) or 0
    return ends > 0 and ends < args.now_ms and 'lapsed' or status or '', note or ''
end

return builds
