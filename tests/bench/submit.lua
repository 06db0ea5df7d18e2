-- Usage: wrk --script=submit.lua URL KEY BODY
-- Posts the body over and over. No Lua runs for a request, so wrk stays cheap.
-- luacheck: globals wrk init done

function init(words)
    wrk.method = "POST"
    wrk.headers["Authorization"] = "Bearer " .. words[1]
    wrk.body = words[2]
end

function done(summary)
    local errors = summary.errors
    local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
    print(string.format("%d %d %d", summary.requests, failed, summary.duration))
end
