#!lua flags=no-writes
-- Reads every key that matches a pattern, all at one moment.
--
-- KEYS[1]  the prefix of every key, which leads a cluster to our slot
-- ARGV     the patterns
-- Returns  for each key: its name, when it expires or -1, and its value as DUMP gives it

local reply = {}
for _, pattern in ipairs(ARGV) do
  for _, key in ipairs(redis.call('KEYS', pattern)) do
    local at = #reply
    reply[at + 1], reply[at + 2], reply[at + 3] = key, redis.call('PEXPIRETIME', key), redis.call('DUMP', key)
  end
end
return reply
