-- Work that is leaving for the history database.
--   moves       sorted set of the sessions and answers to look at, by when
--   moving      set of those that the present batch is looking at
--   departures  hash: `count` of the records that have left, and for each bucket of names the count when one last did

local MOVE = 'move all'

local function askForMove(at)
  call('ZADD', $keys.timers .. $services.move, 'LT', at, MOVE)
end

function ops.queueMoves(at, members)
  for _, member in ipairs(members) do call('ZADD', $keys.moves, 'LT', at, member) end
  askForMove(at)
end

-- Returns the members of the next batch, or of one that was never finished.
function ops.takeMoves(most)
  if call('EXISTS', $keys.moving) == 1 then return call('SMEMBERS', $keys.moving) end
  local due = call('ZRANGE', $keys.moves, '-inf', now, 'BYSCORE', 'LIMIT', 0, most)
  if not due[1] then return false end
  call('ZREMRANGEBYRANK', $keys.moves, 0, #due - 1)
  call('SADD', $keys.moving, unpack(due))
  return due
end

-- With `atOnce`, the next batch does not wait for a heartbeat.
function ops.finishMoves(atOnce)
  call('DEL', $keys.moving, $keys.usageMoving)
  local first = call('ZRANGE', $keys.moves, 0, 0, 'WITHSCORES')
  if atOnce then ops.enqueue($services.move, MOVE) elseif first[2] then askForMove(first[2]) end
end

function ops.depart(bucket)
  local count = call('HINCRBY', $keys.departures, 'count', 1)
  if bucket then call('HSET', $keys.departures, bucket, count) end
end

-- Notes in a session's `movedUpTo` that the database has runs of it, and when the last that it controls ended.
function ops.noteMoved(session, endedAt)
  local fields = call('HMGET', session, 'v', 'movedUpTo')
  if fields[1] and (tonumber(fields[2]) or -1) < tonumber(endedAt) then call('HSET', session, 'movedUpTo', endedAt) end
end

-- Counts one more run in an account. One that has left with its last run gets these fields and values back.
function ops.restoreAccount(account, fields)
  if call('HINCRBY', account, 'runs', 1) == 1 and fields[1] then call('HSET', account, unpack(fields)) end
end
