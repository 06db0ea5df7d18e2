-- The index that listings search. A project has one of its jobs, and one of its pipelines.
--
-- Each record has a position in it, and a stream gives the id at each. Each PAGE positions also
-- have two strings, which string.find() goes through far faster than records can be read:
--   states  a byte for each position: the first letter of the job's state
--   terms   for the queue, each label and each batch of each job: the term's hash, and the slot
-- They only rule jobs out. An entry can outlast its record, and hashes can collide.
local listing = {}

listing.PAGE = 1024
listing.TERM_BYTES = 5

local PAGE = listing.PAGE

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

-- The slot of the term that starts at this offset.
function listing.slot_at(terms, offset)
    return (struct.unpack('>I2', terms, offset + 3))
end

-- An entry's id is "0-POSITION".
function listing.position_of(entry_id)
    return tonumber(entry_id:sub(3))
end

function listing.entry_id(position)
    return string.format('0-%d', position)
end

-- What this script is to write on the page of a position, and the position's slot there.
local function changes_at(index, position)
    local pages, slot = memo.pages[index] or {}, position % PAGE
    local number = (position - slot) / PAGE
    memo.pages[index] = pages
    pages[number] = pages[number] or {states = {}, terms = {}, batches = {}}
    return pages[number], slot
end

local function add_term(changes, slot, hash)
    table.insert(changes.terms, hash .. struct.pack('>I2', slot))
end

function listing.join(index, record, batch)
    local changes, slot = changes_at(index, record.position)
    add_term(changes, slot, listing.hash('batch', batch))
    changes.batches[record.project .. ':' .. batch] = true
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

-- Gives the record its position. The caller saves it.
function listing.add(index, record)
    local hashes = label_hashes(record.labels)
    local entry_id = redis.call('XADD', keys.index(index), '0-*', 'id', record.id)
    record.position = listing.position_of(entry_id)
    local changes, slot = changes_at(index, record.position)
    add_term(changes, slot, listing.hash('queue', record.queue))
    for _, hash in ipairs(hashes) do
        add_term(changes, slot, hash)
    end
    for _, batch in ipairs(record.batches) do
        listing.join(index, record, batch)
    end
end

function listing.set_state(index, position, state)
    local changes, slot = changes_at(index, position)
    changes.states[slot] = state:byte()
end

local function write_states(key, states)
    local words = {}
    for slot, letter in pairs(states) do
        local count = #words
        words[count + 1], words[count + 2] = 'SET', 'u8'
        words[count + 3], words[count + 4] = slot * 8, letter
    end
    if words[1] then
        redis.call('BITFIELD', key, unpack(words))
    end
end

-- Drops the entries at these positions, and each of their pages that then has none.
function listing.remove(index, positions)
    local key, pages = keys.index(index), {}
    for _, position in ipairs(positions) do
        redis.call('XDEL', key, listing.entry_id(position))
        local number = math.floor(position / PAGE)
        pages[number] = pages[number] or {}
        pages[number][position % PAGE] = 0
    end
    for number, states in pairs(pages) do
        local name, first = index .. ':' .. number, number * PAGE
        if redis.call('XRANGE', key, listing.entry_id(first), listing.entry_id(first + PAGE - 1),
            'COUNT', 1)[1] then
            write_states(keys.page_states(name), states)
        else
            redis.call('DEL', keys.page_states(name), keys.page_terms(name))
        end
    end
end

local function write_page(index, number, changes)
    local name = index .. ':' .. number
    write_states(keys.page_states(name), changes.states)
    if changes.terms[1] then
        redis.call('APPEND', keys.page_terms(name), table.concat(changes.terms))
    end
    for batch in pairs(changes.batches) do
        redis.call('ZADD', keys.batch_index(batch), number, number)
    end
end

-- Comes before tallies.flush(), which sets the expiry of a batch's pages.
function listing.flush()
    for index, pages in pairs(memo.pages) do
        for number, changes in pairs(pages) do
            write_page(index, number, changes)
        end
    end
end

return listing
