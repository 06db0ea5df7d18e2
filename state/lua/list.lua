#!lua flags=no-writes
-- Looks through one stretch of a project's or a batch's jobs, newest first.
-- ARGV: project, batch, state, queue, cursor, 1 for pipelines, jobs to look at, most to return;
--       then labels, each as a key and a value. A filter that is "" lets every job through.
-- Reply: {the next cursor, or "" at the end; the views}.
local project, batch, state, queue_name = args.text(), args.text(), args.text(), args.text()
local cursor, pipelines, stretch, most = args.text(), args.flag(), args.number(), args.number()
local wanted = {}
while args.remain() do
    table.insert(wanted, {key = args.text(), value = args.text()})
end

local function has_labels(record)
    local labels = #wanted > 0 and record.labels ~= '' and cjson.decode(record.labels) or {}
    for _, label in ipairs(wanted) do
        if labels[label.key] ~= label.value then
            return false
        end
    end
    return true
end

local function matches(record)
    return (state == '' or records.state(record) == state)
        and (queue_name == '' or record.queue == queue_name)
        and records.is_pipeline(record) == pipelines and has_labels(record)
end

local key = batch ~= '' and keys.batch_index(project .. ':' .. batch)
    or keys.index(project .. (pipelines and ':pipelines' or ''))
local from = cursor == '' and '+' or '(' .. cursor
local entries, views = redis.call('XREVRANGE', key, from, '-', 'COUNT', stretch + 1), {}
for position, entry in ipairs(entries) do
    if position > stretch or #views == most then
        return {entries[position - 1][1], views}
    end
    local record = records.listed(project, entry)
    if record and matches(record) then
        table.insert(views, records.view(record))
    end
end
return {'', views}
