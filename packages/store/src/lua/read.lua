#!lua flags=no-writes
-- Runs many reads as one snapshot.
--
-- KEYS[1]  the prefix of every key, which leads a cluster to our slot
-- ARGV     for each command, its number of words and then those words
-- Returns  the commands' replies, in order, and then the last batch that was applied: see rollback.lua

local call = redis.call

-- Reads beyond Redis's own commands. Both stop after the entry that passes `bytes`.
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

-- Goes back through a list from `to` towards `from`. Returns { the number of entries, the bytes that are left }.
function reads.countBack(list, from, to, bytes)
  for at = to - 1, from, -1 do
    bytes = bytes - #(call('LINDEX', list, at) or '')
    if bytes <= 0 then return { to - at, 0 } end
  end
  return { to - from, bytes }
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
