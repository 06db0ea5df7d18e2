-- The index that listings search. A project has one of its jobs, and one of its pipelines.
--
-- Each record has a position in it, which is a slot on a page. The index is a sorted set of its
-- pages' numbers, and only the last page takes more. A page is a list of ids and two strings, which
-- string.find() goes through far faster than records can be read:
--   states  a byte for each slot: the first letter of the job's state, or 0 once it is weeded
--   terms   for the queue, each label and each batch: the term's hash, a slot, and how many of the
--           next slots have it too
-- They only rule jobs out. An entry can outlast its record, and hashes can collide.
local listing = {}

local FULL_PAGE, MOST_AT_ONCE = 1024, 256
local PAGE = FULL_PAGE + MOST_AT_ONCE

listing.PAGE = PAGE
listing.TERM_BYTES = 6

function listing.index(project, of_pipelines)
    return of_pipelines and project .. ':pipelines' or project
end

-- `kind` is "queue", "batch" or "label", whose text is "KEY=VALUE".
function listing.hash(kind, text)
    local term = kind .. ' ' .. text
    memo.hashes[term] = memo.hashes[term]
        or struct.pack('>I3', tonumber(redis.sha1hex(term):sub(1, 6), 16))
    return memo.hashes[term]
end

-- The first and last slot of the term that starts at this offset.
function listing.slots_at(terms, offset)
    local first, more = struct.unpack('>I2B', terms, offset + 3)
    return first, first + more
end

function listing.page_name(index, number)
    return string.format('%s:%d', index, number)
end

-- The number of the first page from `number` on, or with "REV" of the last up to it; or nil.
function listing.find_page(key, number, ...)
    return tonumber(redis.call('ZRANGE', key, number, ... and '-inf' or '+inf', 'BYSCORE', 'LIMIT',
        '0', '1', ...)[1])
end

function listing.id_at(index, position)
    local name = listing.page_name(index, math.floor(position / PAGE))
    return redis.call('LINDEX', keys.page_ids(name), position % PAGE)
end

-- What this script is to write on the page of a position, and the position's slot there.
local function changes_at(index, position)
    local pages, slot = memo.pages[index] or {}, position % PAGE
    local number = (position - slot) / PAGE
    memo.pages[index] = pages
    pages[number] = pages[number]
        or {name = listing.page_name(index, number), states = {}, terms = {}, batches = {}}
    return pages[number], slot
end

local function open_page(index, number)
    redis.call('ZADD', keys.index(index), number, number)
    memo.open_pages[index] = number
    return number
end

local function last_page(index)
    memo.open_pages[index] = memo.open_pages[index]
        or tonumber(redis.call('ZRANGE', keys.index(index), '-1', '-1')[1]) or open_page(index, 0)
    return memo.open_pages[index]
end

local function add_term(changes, slot, count, hash)
    table.insert(changes.terms, struct.pack('>c3I2B', hash, slot, count - 1))
end

-- For `count` positions from the record's, as in the next two.
function listing.join(index, record, batch, count)
    local changes, slot = changes_at(index, record.position)
    add_term(changes, slot, count, listing.hash('batch', batch))
    changes.batches[record.project .. ':' .. batch] = true
end

function listing.set_state(index, position, state, count)
    local changes, first = changes_at(index, position)
    local states, letter = changes.states, state:sub(1, 1)
    for slot = first, first + count - 1 do
        states[slot] = letter
    end
end

local function label_hashes(labels)
    if not memo.label_hashes[labels] then
        local hashes = {}
        for key, value in pairs(labels ~= '' and cjson.decode(labels) or {}) do
            table.insert(hashes, listing.hash('label', key .. '=' .. value))
        end
        memo.label_hashes[labels] = hashes
    end
    return memo.label_hashes[labels]
end

-- Lists jobs that are like the record, and gives that the position of the first.
function listing.add(index, record, ids)
    assert(#ids <= MOST_AT_ONCE)
    local hashes, number = label_hashes(record.labels), last_page(index)
    local changes = changes_at(index, number * PAGE)
    local slot = redis.call('RPUSH', keys.page_ids(changes.name), unpack(ids)) - #ids
    if slot + #ids >= FULL_PAGE then
        open_page(index, number + 1)
    end
    record.position = number * PAGE + slot
    add_term(changes, slot, #ids, listing.hash('queue', record.queue))
    for _, hash in ipairs(hashes) do
        add_term(changes, slot, #ids, hash)
    end
    for _, batch in ipairs(record.batches) do
        listing.join(index, record, batch, #ids)
    end
end

-- One command for each stretch of slots.
local function write_states(key, states)
    for first in pairs(states) do
        if not states[first - 1] then
            local last = first
            while states[last + 1] do
                last = last + 1
            end
            redis.call('SETRANGE', key, first, table.concat(states, '', first, last))
        end
    end
end

-- Up to `most` positions that are not weeded, from one on, and all on one page.
function listing.positions_from(index, position, most)
    local number, found = listing.find_page(keys.index(index), math.floor(position / PAGE)), {}
    local states = number and redis.call('GET', keys.page_states(listing.page_name(index, number)))
    if not states then
        return found
    end
    local offset = states:find('%a', math.max(position - number * PAGE, 0) + 1)
    while offset and #found < most do
        table.insert(found, number * PAGE + offset - 1)
        offset = states:find('%a', offset + 1)
    end
    return found[1] and found or listing.positions_from(index, (number + 1) * PAGE, most)
end

-- Weeds positions of one page out, and drops the page if it then has none.
function listing.remove(index, positions)
    local number, states = math.floor(positions[1] / PAGE), {}
    local name = listing.page_name(index, number)
    for _, position in ipairs(positions) do
        states[position % PAGE] = '\0'
    end
    write_states(keys.page_states(name), states)
    if not redis.call('GET', keys.page_states(name)):find('%a') then
        if number == last_page(index) then
            open_page(index, number + 1)
        end
        redis.call('DEL', keys.page_ids(name), keys.page_states(name), keys.page_terms(name))
        redis.call('ZREM', keys.index(index), number)
    end
end

local function write_page(number, changes)
    write_states(keys.page_states(changes.name), changes.states)
    if changes.terms[1] then
        redis.call('APPEND', keys.page_terms(changes.name), table.concat(changes.terms))
    end
    for batch in pairs(changes.batches) do
        redis.call('ZADD', keys.batch_index(batch), number, number)
    end
end

-- Comes before tallies.flush(), which sets the expiry of a batch's pages.
function listing.flush()
    for _, pages in pairs(memo.pages) do
        for number, changes in pairs(pages) do
            write_page(number, changes)
        end
    end
    memo.pages = nil
end

return listing
