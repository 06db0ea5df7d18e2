#!lua flags=no-writes
-- Gives what has to be written to Kafka before jobs are cancelled or retried.
-- ARGV: project, "cancel" or "retry", 1 for pipelines, a time by which they must have ended
--       to be retried or 0, ids.
-- Reply: for the first jobs, or all: {"ok", the order}, {"ok", the document, the next generation,
--        the digest, the template's digest, its trace},
--        {"absent"}, {"settled"} if there is nothing to do, or {"refused", why}.
local MAX_BYTES = 4 * 1024 * 1024

local project, is_cancel, pipelines = args.text(), args.text() == 'cancel', args.flag()
local finished_by_ms = args.number()

local function prepare_cancel(record)
    if records.is_final(record) or record.is_cancelled then
        return {'settled', ''}
    end
    return {'ok', cmsgpack.pack(record.id, records.pack(record))}
end

local function prepare_retry(record)
    local state = records.state(record)
    if finished_by_ms > 0
        and (not records.is_final(record) or record.finished_ms > finished_by_ms) then
        return {'settled', ''}
    elseif state ~= 'failed' and state ~= 'cancelled' then
        return {'refused', 'it is ' .. state .. ', and not failed or cancelled'}
    elseif records.is_part(record) then
        return {'refused', 'it is a step; retry its pipeline, ' .. record.id:match('^[^~]*')}
    end
    local stored = redis.call('GET', keys.document(record.name))
    if not stored then
        return {'refused', record.reason == 'invalid' and 'it is invalid; send it again, mended'
            or 'Redis does not have its document; try again once a worker has read it from Kafka'}
    end
    local template, document = unpack(cmsgpack.unpack(stored))
    return {'ok', document, record.generation + 1, record.digest, template, record.trace}
end

local reply, bytes = {}, 0
while args.remain() and bytes < MAX_BYTES do
    local record = records.visible(project .. ':' .. args.text(), pipelines)
    local item = not record and {'absent', ''}
        or (is_cancel and prepare_cancel or prepare_retry)(record)
    table.insert(reply, item)
    bytes = bytes + #item[2]
end
return reply
