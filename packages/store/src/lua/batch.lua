-- Applies each commit, all or nothing. A commit is [guards, writes]:
--   guard  [test, expected, command…]  `is`: the reply equals the text, "" for none; `max`: it is at most the number
--   write  [name, arguments…]          one of `ops`, or a Redis command
--
-- Returns JSON: { head, rolledBack, departures, toNotify = { [agenda] = true }, outcomes = { one for each commit } }. An outcome is
--   { value = the last write's reply }  applied
--   { failed = N }                      guard N (from 1) did not hold, and nothing was written
--   { error = text }                    a bug
--
-- A process has one batch in flight, and sends it again if the reply is lost. It then gets the same reply.
-- A copy that a dead connection delivers after a later batch gets the error STALE, which nobody is waiting for.
-- With `rolledBack`, what the process knows is no longer so: it loses its claims, and none of its guards holds.

local function holds(guard)
  local actual = call(unpack(guard, 3))
  if guard[1] == 'max' then return (tonumber(actual) or 0) <= guard[2] end
  return tostring(actual or '') == guard[2]
end

local function apply(json)
  local commit = cjson.decode(json)
  for index, guard in ipairs(commit[1]) do
    if rolledBack or not holds(guard) then return { failed = index } end
  end
  local value
  for _, write in ipairs(commit[2]) do
    local op = ops[write[1]]
    if op then value = op(unpack(write, 2)) else value = call(unpack(write)) end
  end
  return { value = value }
end

-- Outlasts an eviction, since a process that was only cut off still sends its batch again.
local REPLAY_SECONDS = 24 * 3600
local replay = $keys.replay .. process
local lastBatch = lastBatchOf(process)
if tonumber(batch) == lastBatch then return call('GET', replay):sub(#batch + 2) end
if tonumber(batch) < lastBatch then return redis.error_reply('STALE this batch has been applied') end

if rolledBack then takeBackClaims(process, now) end

local outcomes = {}
for i = 4, #ARGV do
  local ok, outcome = pcall(apply, ARGV[i])
  outcomes[i - 3] = ok and outcome or { error = type(outcome) == 'table' and outcome.err or tostring(outcome) }
end
local departures = tonumber(call('HGET', $keys.departures, 'count')) or 0
-- A heartbeat alone is safe to repeat or lose, so only enough are recorded to keep `head` from expiring.
if hasTicked and #outcomes == 1 and not rolledBack and batch % 100 ~= 0 then
  return cjson.encode({ head = head, rolledBack = false, departures = departures, toNotify = toNotify, outcomes = outcomes })
end
head = epoch .. ' ' .. process .. ' ' .. batch
call('SET', $keys.head, head, 'EX', REPLAY_SECONDS)
local reply = cjson.encode({
  head = head, rolledBack = rolledBack, departures = departures, toNotify = toNotify, outcomes = outcomes,
})
call('SET', replay, batch .. ' ' .. reply, 'EX', REPLAY_SECONDS)
return reply
