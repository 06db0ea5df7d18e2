-- The keys that would outlast every job: all that never expire, but for the fleet's own and for
-- counts that are back at zero.
local LASTING = {
    'fleet', 'run', 'catalog', 'index', 'queues', 'offsets', 'workers', 'sizes', 'base',
    'schedules%-run', 'page',
}
local COUNTS = {'counts', 'depths', 'parked'}

local function is_among(key, starts)
    for _, start in ipairs(starts) do
        if key:find('^mf:' .. start) then
            return true
        end
    end
end

local found = {}
for _, key in ipairs(redis.call('KEYS', 'mf:*')) do
    local is_zero = is_among(key, COUNTS)
        and not table.concat(redis.call('HVALS', key)):find('[^0]')
    if redis.call('PTTL', key) < 0 and not is_zero and not is_among(key, LASTING) then
        table.insert(found, key)
    end
end
return found
