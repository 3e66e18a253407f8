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

-- Returns the names and values of a run's phases, or nil if the run is not in Redis. See run-timeline.ts.
function reads.timeline(id)
  -- A run that has waited more often than this shows none of it, as a part would mislead.
  local MAX_PHASES = 3000
  local run, words = $keys.run .. id, {}
  local names = call('HKEYS', run)
  if #names > MAX_PHASES then return words end
  for _, name in ipairs(names) do
    if name:find('^phase:') then
      words[#words + 1] = name
      words[#words + 1] = call('HGET', run, name)
    end
  end
  return names[1] ~= nil and words
end

-- The next two return lines of one text, which costs both sides far less than a list. No stored JSON has a line break.

local function addLines(lines, values)
  for _, value in ipairs(values) do lines[#lines + 1] = value or '' end
end

local function jsonList(list)
  return list[1] and cjson.encode(list) or '[]'
end

-- A session's counters, whether it has work below it, whether it is masked, and its fields.
-- Then for each of its runs its id, its timeline and its summary's fields.
function reads.sessionToMove(key)
  local lines = { '[]', '0', '0' }
  local active, undelivered, counters = $keys.active .. key, $keys.undelivered .. key, $keys.counters .. key
  if call('EXISTS', active, undelivered, counters, $keys.deleting) > 0 then
    lines = { jsonList(call('HGETALL', counters)), call('EXISTS', active, undelivered), call('HEXISTS', $keys.deleting, key) }
  end
  addLines(lines, call('HMGET', $keys.session .. key, $fields.session))
  for _, entry in ipairs(call('ZRANGE', $keys.runsOfSession .. key, '0', '-1')) do
    -- As `idOfIndexEntry`.
    local id = entry:sub(10)
    addLines(lines, { id, jsonList(reads.timeline(id) or {}) })
    addLines(lines, call('HMGET', $keys.run .. id, $fields.summary))
  end
  return table.concat(lines, '\n')
end

-- A transcript's offset, how many entries Redis has, the version of its files, and its first entries before position `to`.
function reads.contentsToMove(id, to)
  local list, offset = $keys.transcript .. id, call('GET', $keys.transcriptOffset .. id) or '0'
  local held, count = call('LLEN', list), 0
  local lines = { offset, held, call('HGET', $keys.files .. id, $fields.filesVersion) or '' }
  local wanted = math.min(to - offset, held)
  while count < wanted and room > 0 do
    addLines(lines, useRoom(call('LRANGE', list, count, math.min(count + 8, wanted) - 1)))
    count = count + 8
  end
  return table.concat(lines, '\n')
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
