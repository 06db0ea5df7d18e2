-- Changes to sorted sets that no script reads after it has changed them. They are written at the
-- end, with two commands for each set however many jobs there were.
local sets = {}

local MOST_WORDS = 1000

local function changes_of(key)
    local changes = memo.sets[key] or {}
    memo.sets[key] = changes
    return changes
end

function sets.add(key, score, member)
    changes_of(key)[member] = score
end

function sets.remove(key, member)
    changes_of(key)[member] = false
end

local function write(command, key, words)
    for first = 1, #words, MOST_WORDS do
        redis.call(command, key, unpack(words, first, math.min(first + MOST_WORDS - 1, #words)))
    end
end

function sets.flush()
    for key, changes in pairs(memo.sets) do
        local added, removed = {}, {}
        for member, score in pairs(changes) do
            if score then
                added[#added + 1], added[#added + 2] = score, member
            else
                removed[#removed + 1] = member
            end
        end
        write('ZADD', key, added)
        write('ZREM', key, removed)
    end
end

return sets
