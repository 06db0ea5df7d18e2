-- A module is set up once, and then serves every call of every fleet on that Redis. So it keeps
-- nothing of a call in its locals, but in memo.NAME: a table that is empty as each call starts.
return setmetatable({}, {
    __index = function(self, name)
        self[name] = {}
        return self[name]
    end,
})
