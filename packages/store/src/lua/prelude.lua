#!lua flags=allow-oom
-- The one script that writes. Its parts follow in this order: prelude, rollback, agenda, mail, moves, usage, providers,
-- folders, fleet, batch.
-- It may run on a full Redis, so that accepted work can finish; admission is what refuses new work.
-- A name that begins with a dollar sign is put in by script.ts. For a family of keys, it is the part before the id.
--
-- KEYS[1]    the prefix of every key, which leads a cluster to our slot
-- ARGV[1]    the calling process's id
-- ARGV[2]    the number of this batch among that process's batches
-- ARGV[3]    the last batch, of any process, that it has seen: see rollback.lua
-- ARGV[4..]  commits, each as JSON: see batch.lua

local call = redis.call
local AGENDAS = { $agendas.all }
local process, batch, seen = ARGV[1], ARGV[2], ARGV[3]

local time = call('TIME')
local micros = time[1] * 1000000 + time[2]
local now = math.floor(micros / 1000)

-- Operations beyond Redis's own commands, by name.
local ops = {}

-- A score that keeps the order of calls.
local function stamp()
  micros = micros + 1
  return micros
end

-- Adds to a hash's fields, each of which exists only while it is not zero.
function ops.add(key, field, by, ...)
  if call('HINCRBY', key, field, by) == 0 then call('HDEL', key, field) end
  if ... then return ops.add(key, ...) end
end

-- Adds an event to a stream that someone is watching, and tells them.
function ops.emit(stream, event)
  local id = call('XADD', stream, 'NOMKSTREAM', 'MAXLEN', '~', 10000, '*', 'event', event)
  if id then call('PUBLISH', stream, id .. ' ' .. event) end
end

-- Leaves a stream one entry, with no event. Unlike a trim, this frees the others' text. Its ids go on rising.
function ops.emptyStream(stream, keepMs)
  local id = call('XADD', stream, '*', 'event', '')
  call('DEL', stream)
  call('XADD', stream, id, 'event', '')
  call('PEXPIRE', stream, keepMs)
end

-- Counts down a hash's field, and removes the whole hash at zero.
function ops.unref(key, field)
  if call('HINCRBY', key, field, -1) <= 0 then call('DEL', key) end
end

-- Sets a field of a hash that goes with `owner`. If that is gone, nothing would ever remove the field.
function ops.setIfOwned(owner, key, field, value)
  if call('EXISTS', owner) == 1 then call('HSET', key, field, value) end
end
