#!lua flags=no-writes
-- Searches a project's index, newest first, for as long as one script may: see listing.lua.
-- ARGV: project, batch, states with spaces between, queue, cursor, 1 for pipelines, most to return;
--       then labels, each as a key and a value. A filter that is "" lets every job through.
-- Reply: {the next cursor, or "" at the end; the views}. A cursor is the position to go on from.
local PAGE, TERM_BYTES = listing.PAGE, listing.TERM_BYTES

-- In units of what it takes to read a record.
local EFFORT, BYTES_PER_EFFORT, HITS_PER_EFFORT, SLOTS_PER_EFFORT = 200, 4096, 32, 128

-- Further terms would rule out little more, and the records are checked for all.
local MAX_HASHES = 6

local project, batch, states, queue = args.text(), args.text(), args.text(), args.text()
local start, pipelines, most = tonumber(args.text()) or 2 ^ 53, args.flag(), args.number()
local index, effort, views = listing.index(project, pipelines), EFFORT, {}

local wanted, hashes, letters = {}, {}, {}
while args.remain() do
    local key, value = args.text(), args.text()
    table.insert(wanted, {key = key, value = value})
    table.insert(hashes, listing.hash('label', key .. '=' .. value))
end
for kind, text in pairs({queue = queue, batch = batch}) do
    if text ~= '' then
        table.insert(hashes, 1, listing.hash(kind, text))
    end
end
hashes = {unpack(hashes, 1, math.min(#hashes, MAX_HASHES))}
for letter in states:gmatch('(%a)%a*') do
    table.insert(letters, letter)
end
local each_state = states ~= '' and '()[' .. table.concat(letters) .. ']' or '()%a'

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
    return (states == '' or states:find(records.state(record), 1, true))
        and (queue == '' or record.queue == queue)
        and (batch == '' or records.is_in(record, batch)) and has_labels(record)
end

local function count_in(text, needles)
    local count = 0
    for _, needle in ipairs(needles) do
        count = count + (text:find(needle, 1, true) and 1 or 0)
    end
    return count
end

-- The set of the slots that have this hash, and are in `among` if that is given.
local function slots_with(terms, hash, among)
    local slots, offset = {}, terms:find(hash, 1, true)
    while offset do
        if offset % TERM_BYTES == 1 then
            local first, last = listing.slots_at(terms, offset)
            for slot = first, last do
                slots[slot] = not among or among[slot]
            end
            effort = effort - (last - first) / SLOTS_PER_EFFORT
        end
        effort, offset = effort - 1 / HITS_PER_EFFORT, terms:find(hash, offset + 1, true)
    end
    return slots
end

-- The slots of a page whose jobs may match, up to `last` and in descending order.
local function candidates(page, last)
    local name, found, slots = listing.page_name(index, page), {}, nil
    local bytes = redis.call('GET', keys.page_states(name)) or ''
    if states ~= '' and count_in(bytes, letters) == 0 then
        return found
    end
    local terms = hashes[1] and redis.call('GET', keys.page_terms(name)) or ''
    effort = effort - #terms / BYTES_PER_EFFORT
    if count_in(terms, hashes) < #hashes then
        return found
    end
    for _, hash in ipairs(hashes) do
        slots = slots_with(terms, hash, slots)
    end
    local backwards = bytes:sub(1, last + 1):reverse()
    for offset in backwards:gmatch(each_state) do
        local slot = #backwards - offset
        if not slots or slots[slot] then
            table.insert(found, slot)
        end
        effort = effort - 1 / HITS_PER_EFFORT
    end
    return found
end

-- The last page that has anything to search up to this position, if any.
local function page_up_to(position)
    local key = batch ~= '' and keys.batch_index(project .. ':' .. batch) or keys.index(index)
    return listing.find_page(key, math.floor(position / PAGE), 'REV')
end

local function look_at(position)
    local record = records.listed(index, position)
    effort = effort - 1 - (record and #record.labels / BYTES_PER_EFFORT * 8 or 0)
    if record and matches(record) then
        table.insert(views, records.view(record))
    end
end

local position, page = start, page_up_to(start)
while page and effort > 0 do
    local slots = candidates(page, math.min(position - page * PAGE, PAGE - 1))
    -- However much the first page took, the call has to get on.
    effort = position == start and math.max(effort, EFFORT / 2) or effort - 1
    for _, slot in ipairs(slots) do
        if #views == most or effort <= 0 then
            return {string.format('%d', page * PAGE + slot), views}
        end
        look_at(page * PAGE + slot)
    end
    position = page * PAGE - 1
    page = page_up_to(position)
end
return {page and string.format('%d', position) or '', views}
