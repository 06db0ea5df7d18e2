-- Replaces the keys that start with ARGV[2] by copies of those that start with ARGV[1].
for _, key in ipairs(redis.call('KEYS', ARGV[2] .. '*')) do
    redis.call('DEL', key)
end
for _, key in ipairs(redis.call('KEYS', ARGV[1] .. '*')) do
    redis.call('COPY', key, ARGV[2] .. key:sub(#ARGV[1] + 1))
end
return 0
