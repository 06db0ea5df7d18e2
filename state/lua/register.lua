-- Follows build(), which sets the modules up and has to wait for the first call: while Redis loads
-- a library, it hides Lua's own functions.
local frame, scripts

return function(name, flag)
    redis.register_function({
        function_name = LIBRARY .. '_' .. name,
        flags = {flag},
        callback = function(_, words)
            if not scripts then
                frame, scripts = build()
            end
            return frame.run(name, scripts[name], words)
        end,
    })
end
