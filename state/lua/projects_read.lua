#!lua flags=no-writes
-- Reply: the name of every project that there has been.
local names = redis.call('HKEYS', keys.catalog(catalog.PROJECTS))
if not catalog.has(catalog.PROJECTS, 'default') then
    table.insert(names, 'default')
end
return names
