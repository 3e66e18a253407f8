-- An agenda is one service's due work. A member is in one of these, or has been done:
--   timers:NAME  sorted set, by when it is due
--   retries:NAME sorted set of those that failed, by when they are tried again; failures:NAME says how often in a row
--   ready:NAME   sorted set, by when it should be taken
--   ready:NAME:large  the same, for turns that were passed over until an executor has the memory for them
--   passed:NAME:QUEUE the same, for those that a process has passed on, by what they need; passed:NAME is the set of QUEUEs
--   held:NAME    hash, to the token of the claim on it; again:NAME is the set of those asked for once more
-- `light` is a hash of the ready turns whose principal had few unfinished runs, to that principal. They may take spare slots.

local TURNS = $agendas.turns
local LARGE = $keys.ready .. TURNS .. ':large'
-- Puts a score ahead of every score that is not so lowered.
local AHEAD = 4e15
-- Each priority above 0 has a band of scores this wide, behind all other scores. The last band ends below 2^53.
local BAND = 2 ^ 31

-- The most unfinished runs of a light principal, and the most light turns that one take looks through.
local LIGHT_BACKLOG, LIGHT_SCAN = 100, 1000

local function bandOf(priority)
  return priority == 0 and 0 or AHEAD + priority * BAND
end

-- The score behind every member of a sorted set's band.
local function endOfBand(key, band)
  local last = call('ZRANGE', key, band + BAND - 1, band, 'BYSCORE', 'REV', 'LIMIT', 0, 1, 'WITHSCORES')
  return (tonumber(last[2]) or band) + 1
end

local function priorityAt(score)
  return score < AHEAD and 0 or math.floor((score - AHEAD) / BAND)
end

-- A flow keeps its place in each priority apart.
local function flowAt(priority, flow)
  return priority == 0 and flow or priority .. ' ' .. flow
end

local function passedKey(agenda, queue)
  return $keys.passed .. agenda .. ':' .. queue
end

-- The agendas that were empty and no longer are. The caller notifies their services.
local toNotify = {}

local function makeReady(agenda, score, member)
  local ready = $keys.ready .. agenda
  if not toNotify[agenda] and call('EXISTS', ready) == 0 then toNotify[agenda] = true end
  call('ZADD', ready, 'NX', score, member)
end

-- Asks for a work item. One that is being done is done again afterwards, never twice at once.
function ops.enqueue(agenda, member)
  if call('HEXISTS', $keys.held .. agenda, member) == 1 then
    call('SADD', $keys.again .. agenda, member)
  else
    makeReady(agenda, stamp(), member)
  end
end

-- Woken runs go first. The others go by priority, and within one are fair-queued: a flow's next run scores one more
-- than its last, or than the run taken last (kept under the empty name), so a new flow is level with the head of a
-- backlog and not behind it.
local function readyTurn(run, flow, woken, priority)
  local principal = flow:match('^%S+')
  if call('SCARD', $keys.backlog .. principal) <= LIGHT_BACKLOG then
    -- Those that are ready may be waiting for full executors, which take no notifications.
    if call('EXISTS', $keys.light) == 0 and call('EXISTS', $keys.ready .. TURNS) == 1 then
      call('PUBLISH', $channels.broadcast, '{"type":"lightTurn"}')
    end
    call('HSET', $keys.light, run, principal)
  end
  if woken then return makeReady(TURNS, stamp() - AHEAD, run) end
  local name = flowAt(priority, flow)
  local scores = call('ZMSCORE', $keys.flows, flowAt(priority, ''), name)
  local score = math.max(bandOf(priority), tonumber(scores[1]) or 0, tonumber(scores[2]) or 0) + 1
  call('ZADD', $keys.flows, score, name)
  makeReady(TURNS, score, run)
end

-- The score at which a run joins a lane's queue: behind all of its priority.
local function endOfQueue(queue, woken, priority)
  if woken then return stamp() - AHEAD end
  return priority == 0 and stamp() or endOfBand(queue, bandOf(priority))
end

-- A lane lets `limit` runs be ready or held at once, and queues the rest.
function ops.schedule(run, flow, woken, priority, lane, limit)
  if lane then
    local inside, queue = $keys.lane .. lane, $keys.laneQueue .. lane
    if call('SCARD', inside) >= limit then return call('ZADD', queue, endOfQueue(queue, woken, priority), run) end
    call('SADD', inside, run)
  end
  readyTurn(run, flow, woken, priority)
end

-- Returns, and forgets, when a member's last holder died or failed, and how often it has failed in a row.
local function popLosses(agenda, member)
  local at = tonumber(call('HGET', $keys.lost .. agenda, member))
  if not at then return end
  local failures = tonumber(call('HGET', $keys.failures .. agenda, member))
  call('HDEL', $keys.lost .. agenda, member)
  call('HDEL', $keys.failures .. agenda, member)
  call('ZREM', $keys.retries .. agenda, member)
  return at, failures
end

-- Takes a run off the agenda wherever it is. Unless `own`, its holder is told that it has lost it.
function ops.deschedule(run, flow, own, lane, limit)
  local held = $keys.held .. TURNS
  if not own then
    local token = call('HGET', held, run)
    if token then
      local revoked = cjson.encode({ type = 'revoked', agenda = TURNS, member = run, token = token })
      call('PUBLISH', $channels.process .. token:match('^[^:]+'), revoked)
    end
    call('ZREM', $keys.ready .. TURNS, run)
    call('ZREM', LARGE, run)
    call('HDEL', $keys.light, run)
    for _, queue in ipairs(call('SMEMBERS', $keys.passed .. TURNS)) do call('ZREM', passedKey(TURNS, queue), run) end
    popLosses(TURNS, run)
  end
  call('HDEL', held, run)
  if not lane then return end

  local inside, queue = $keys.lane .. lane, $keys.laneQueue .. lane
  if call('SREM', inside, run) == 0 then return call('ZREM', queue, run) end
  while call('EXISTS', queue) == 1 and call('SCARD', inside) < limit do
    local first = call('ZPOPMIN', queue)
    call('SADD', inside, first[1])
    local score = tonumber(first[2])
    readyTurn(first[1], flow, score < 0, priorityAt(score))
  end
end

-- The RunVersions (claim.ts) of a turn or a wake. Nil for other work, and for a mailbox that is no run's.
local function versionsOf(agenda, member)
  local id = agenda == TURNS and member or member:match('^wake (.+)')
  local run = id and call('HMGET', $keys.run .. id, 'v', 'session')
  if not (run and run[2]) then return nil end
  return {
    run = tonumber(run[1]), sessionKey = run[2], session = call('HGET', $keys.session .. run[2], 'v') or nil,
    mailWeight = tonumber(call('HGET', $keys.inboxWeight .. id, 'weight')) or 0, pendingResults = call('SCARD', $keys.pending .. id),
  }
end

-- Notes the size of the context of a run's session.
function ops.setBytes(run, bytes)
  local session = $keys.session .. (call('HGET', $keys.run .. run, 'session') or '')
  if call('EXISTS', session) == 1 then call('HSET', session, 'bytes', bytes) end
end

local function bytesOf(id)
  local run = $keys.run .. id
  local context = tonumber(call('HGET', $keys.session .. (call('HGET', run, 'session') or ''), 'bytes')) or 0
  return math.max(context, call('HSTRLEN', run, 'task') + call('HSTRLEN', run, 'spec'))
end

-- Pops the first `most` members of these queues and of the first `share` ready ones, as ZPOPMIN would from their union.
local function popAmong(agenda, queues, most, share)
  local ready, heads = $keys.ready .. agenda, {}
  local function peek(key, count)
    local head = count > 0 and call('ZRANGE', key, 0, count - 1, 'WITHSCORES') or {}
    for i = 1, #head, 2 do heads[#heads + 1] = { key, head[i], head[i + 1], tonumber(head[i + 1]) } end
  end
  peek(ready, share)
  for _, queue in ipairs(queues) do peek(passedKey(agenda, queue), most) end
  table.sort(heads, function(a, b) return a[4] < b[4] end)
  local popped, isPopped = {}, {}
  for i = 1, math.min(most, #heads) do
    local key, member, score = unpack(heads[i])
    call('ZREM', key, member)
    -- A work item may have been asked for again since it was passed on.
    call('ZREM', ready, member)
    if call('HEXISTS', $keys.held .. agenda, member) == 1 then
      call('SADD', $keys.again .. agenda, member)
    elseif not isPopped[member] then
      isPopped[member], popped[#popped + 1], popped[#popped + 2] = true, member, score
    end
  end
  return popped, #heads >= most
end

-- Pops the first `most` light turns that are not of a `heavy` principal.
local function popLight(most, heavy)
  local ready, light, found = $keys.ready .. TURNS, call('HRANDFIELD', $keys.light, LIGHT_SCAN, 'WITHVALUES'), {}
  for i = 1, #light, 2 do
    local score = not heavy[light[i + 1]] and call('ZSCORE', ready, light[i])
    if score then found[#found + 1] = { light[i], score, tonumber(score) } end
  end
  table.sort(found, function(a, b) return a[3] < b[3] end)
  local popped = {}
  for i = 1, math.min(most, #found) do
    call('ZREM', ready, found[i][1])
    popped[#popped + 1], popped[#popped + 2] = found[i][1], found[i][2]
  end
  return popped
end

-- Claims up to `most` members: of the ready ones no more than one share in `sharers`, and any from `queues` of those
-- that were passed on. Returns `Taken` (agenda.ts).
-- Turns of more than `room.above` bytes are taken while `room.bytes` lasts. A full executor names its `heavy` principals.
function ops.take(agenda, most, sharers, room, queues, heavy)
  local ready, lostKey = $keys.ready .. agenda, $keys.lost .. agenda
  local back = room and room.bytes > 0 and call('ZPOPMIN', LARGE, most) or {}
  for i = 1, #back, 2 do call('ZADD', ready, back[i + 1], back[i]) end
  local depth = call('ZCARD', ready)
  -- Nobody would notice the death of a process that is not in the fleet.
  if (depth == 0 and not queues) or call('HEXISTS', $keys.fleet, process) == 0 then return { left = 0 } end

  -- The taker notifies the others of whatever is left.
  if not heavy then toNotify[agenda] = nil end
  local share, popped, hasMore = math.min(most, math.ceil(depth / sharers))
  if heavy then
    popped = popLight(most, heavy)
  elseif queues then
    popped, hasMore = popAmong(agenda, queues, most, share)
  else
    popped = call('ZPOPMIN', ready, share)
  end
  local token, hasLosses, claims, last = process .. ':' .. batch, call('EXISTS', lostKey) == 1, {}, 0
  for i = 1, #popped, 2 do
    local member, score = popped[i], popped[i + 1]
    local bytes = room and bytesOf(member) or 0
    local isLarge = room and bytes > room.above
    if isLarge and room.bytes <= 0 then
      call('ZADD', LARGE, score, member)
    else
      if isLarge then room.bytes = room.bytes - bytes end
      call('HSET', $keys.held .. agenda, member, token)
      local claim = { member = member, score = score, bytes = bytes, versions = versionsOf(agenda, member) }
      claim.principalId = agenda == TURNS and call('HGET', $keys.light, member) or nil
      if claim.principalId then call('HDEL', $keys.light, member) end
      if hasLosses then claim.lostAt, claim.failures = popLosses(agenda, member) end
      claims[#claims + 1], last = claim, tonumber(score)
    end
  end
  local left, passedOver = queues and call('ZCARD', ready) or depth - #popped / 2, room and call('ZCARD', LARGE) or 0
  if passedOver > 0 and room.bytes > 0 then left = left + passedOver end
  if not claims[1] then return { left = left, passedOver = passedOver, hasMore = hasMore } end
  if agenda == TURNS and left + passedOver == 0 and call('EXISTS', $keys.passed .. TURNS) == 0 then
    -- With nobody left waiting, no flow is ahead of another.
    call('DEL', $keys.flows)
  elseif agenda == TURNS and last > 0 and not heavy then
    call('ZADD', $keys.flows, 'GT', last, flowAt(priorityAt(last), ''))
    call('ZREMRANGEBYSCORE', $keys.flows, '-inf', last - 1)
  end
  return { token = token, left = left, passedOver = passedOver, hasMore = hasMore, claims = claims }
end

-- Gives up a claim. With `unfinished`, or if it was asked for meanwhile, the member is ready again:
-- at once, or if it has `failures`, after `delayMs`.
function ops.release(agenda, member, token, unfinished, failures, delayMs)
  local held = $keys.held .. agenda
  if call('HGET', held, member) ~= token then return end
  call('HDEL', held, member)
  if unfinished then call('HSET', $keys.lost .. agenda, member, now) end
  local again = call('SREM', $keys.again .. agenda, member) == 1
  if failures then
    call('HSET', $keys.failures .. agenda, member, failures)
    call('ZADD', $keys.retries .. agenda, now + delayMs, member)
  elseif again or unfinished then
    makeReady(agenda, stamp() - (agenda == TURNS and AHEAD or 0), member)
  end
end

-- Gives up a claim on what this process lacks the means for. The member keeps its score, and when its last holder was
-- lost, in a queue that only processes which have the means take from.
function ops.pass(agenda, member, token, queue, score, lostAt)
  local held, key = $keys.held .. agenda, passedKey(agenda, queue)
  if call('HGET', held, member) ~= token then return end
  call('HDEL', held, member)
  call('SREM', $keys.again .. agenda, member)
  if lostAt then call('HSET', $keys.lost .. agenda, member, lostAt) end
  if call('EXISTS', key) == 0 then
    call('SADD', $keys.passed .. agenda, queue)
    call('PUBLISH', $channels.broadcast, cjson.encode({ type = 'passedOn', agenda = agenda, queue = queue }))
  end
  call('ZADD', key, 'NX', score, member)
  -- Its take may have started the flows' scores again from 0, which would put later turns ahead of it.
  local place = tonumber(score)
  if agenda == TURNS and place > 0 then call('ZADD', $keys.flows, 'GT', score, flowAt(priorityAt(place), '')) end
end

-- How many members each queue of passed work has. Empty queues are forgotten.
local function countPassed(agenda)
  local counts = {}
  for _, queue in ipairs(call('SMEMBERS', $keys.passed .. agenda)) do
    local count = call('ZCARD', passedKey(agenda, queue))
    if count > 0 then counts[queue] = count else call('SREM', $keys.passed .. agenda, queue) end
  end
  return next(counts) and counts or nil
end

-- Outbounds that must keep their order share a list, and only the first of it is on the agenda.
function ops.pushOrdered(list, id)
  if call('RPUSH', list, id) == 1 then ops.enqueue($services.deliver, 'deliver ' .. id) end
end

function ops.removeOrdered(list, id)
  call('LREM', list, 1, id)
  local first = call('LINDEX', list, 0)
  if first then ops.enqueue($services.deliver, 'deliver ' .. first) end
end

-- `parked:DESTINATION` is a sorted set of the outbounds that wait for it. While it has any, a probe is on its way.
function ops.unpark(destination, count, probeAt)
  local parked = $keys.parked .. destination
  local popped = call('ZPOPMIN', parked, count)
  for i = 1, #popped, 2 do ops.enqueue($services.deliver, 'deliver ' .. popped[i]) end
  if call('EXISTS', parked) == 1 then call('ZADD', $keys.timers .. $services.probe, 'NX', probeAt, 'probe ' .. destination) end
end

-- The least tried come first, so that results which are always refused do not use up the probes.
function ops.park(destination, id, attempts, probeAt)
  call('ZADD', $keys.parked .. destination, math.min(attempts, 500) * 1e13 + now, id)
  ops.unpark(destination, 0, probeAt)
end
