#!lua flags=no-writes
-- Runs many reads as one snapshot.
--
-- KEYS[1]  the prefix of every key, which leads a cluster to our slot
-- ARGV     for each command, its number of words and then those words
-- Returns  the commands' replies, in order, and then the last batch that was applied: see rollback.lua

local call = redis.call

-- Reads beyond Redis's own commands. Those with `bytes` stop after the entry that passes it.
local reads = {}

-- A stream's entries after `id`, each as { id, event }. If `id` is not in the stream, the id of its last entry.
function reads.eventsAfter(stream, id, bytes)
  local page = {}
  if not call('XRANGE', stream, id, id)[1] then
    return (call('XREVRANGE', stream, '+', '-', 'COUNT', 1)[1] or { page })[1]
  end
  repeat
    local entry = call('XRANGE', stream, '(' .. id, '+', 'COUNT', 1)[1]
    if not entry then break end
    id, bytes = entry[1], bytes - #entry[2][2]
    page[#page + 1] = { id, entry[2][2] }
  until bytes <= 0
  return page
end

-- The position of the first entry that a transcript has in Redis. It is -1 if Redis has nothing of it, nor its session.
local function offsetOf(list, offsetKey, session)
  return tonumber(call('GET', offsetKey)) or (call('EXISTS', list, session or list) > 0 and 0 or -1)
end

-- Returns { offset, length } of a transcript.
function reads.extent(list, offsetKey, session)
  local offset = offsetOf(list, offsetKey, session)
  return { offset, offset + call('LLEN', list) }
end

-- Returns { offset, those of the entries from `from` up to `to` that are in Redis }.
function reads.entries(list, offsetKey, session, from, to)
  local offset = offsetOf(list, offsetKey, session)
  local last = math.min(to - offset, call('LLEN', list)) - 1
  return { offset, last < 0 and {} or call('LRANGE', list, math.max(from - offset, 0), last) }
end

-- Goes back through a transcript from `to` towards `from`, as far as it is in Redis.
-- Returns { the number of entries, the bytes that are left }.
function reads.countBack(list, offsetKey, from, to, bytes)
  local offset, count = offsetOf(list, offsetKey), 0
  bytes = tonumber(bytes)
  while offset >= 0 and to - count > math.max(from, offset) and bytes > 0 do
    count = count + 1
    bytes = bytes - #(call('LINDEX', list, to - count - offset) or '')
  end
  return { count, bytes }
end

-- The bytes that one call returns to the mover, in all the reads that follow. It stops after the one that passes them.
local room = 4 * 1024 * 1024

local function useRoom(values)
  for _, value in ipairs(values) do room = room - #(value or '') end
  return values
end

-- A command whose reply is a list, or nil.
function reads.ifRoom(...)
  return room > 0 and useRoom(call(...))
end

-- Returns { offset, length, a transcript's first entries in Redis, before position `to` }.
function reads.firstEntries(list, offsetKey, to)
  local offset, held, entries = tonumber(call('GET', offsetKey)) or 0, call('LLEN', list), {}
  local wanted = math.min(to - offset, held)
  while #entries < wanted and room > 0 do
    for _, entry in ipairs(useRoom(call('LRANGE', list, #entries, math.min(#entries + 8, wanted) - 1))) do
      entries[#entries + 1] = entry
    end
  end
  return { offset, offset + held, entries }
end

-- See usage.lua.
function reads.unmovedUsage()
  return { call('GET', $keys.usageEpoch), call('HGETALL', $keys.usageMoving), call('HGETALL', $keys.usage) }
end

local replies, at = {}, 1
while at <= #ARGV do
  local words = tonumber(ARGV[at])
  if reads[ARGV[at + 1]] then
    replies[#replies + 1] = reads[ARGV[at + 1]](unpack(ARGV, at + 2, at + words))
  else
    replies[#replies + 1] = call(unpack(ARGV, at + 1, at + words))
  end
  at = at + words + 1
end
replies[#replies + 1] = call('GET', $keys.head)
return replies
