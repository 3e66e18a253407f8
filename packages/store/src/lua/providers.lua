-- Permits to call a model, and the runs that wait for one. REF names a model, and P its provider.
--   throttles               hash: REF to JSON, of which only `resumeAt` and `intervalMs` are read here
--   call-times              hash: REF to the time given to its last call
--   permits:P               hash: a call in flight to "PROCESS EPOCH", if P limits their number
--   awaited                 hash: each P that runs wait for, to that limit or 0
--   awaited:P               set: each REF that runs wait for
--   provider-flows:P        sorted set of FLOW, "PRIORITY PRINCIPAL REF": by priority, then least recently served
--   provider-flow:FLOW      sorted set of runs, oldest first
--   provider-queued:REF     set of the runs in any of its flows
--   provider-woken:REF      sorted set of the runs that have been woken to ask for a permit, by when

-- Runs are woken this far ahead of their calls, which is more than the time between heartbeats.
local WAKE_AHEAD_MS = 600
-- How far off a call's time may be: for a run that was woken, and for one that has not had to wait.
local MAX_DELAY_MS, MAX_NEWCOMER_DELAY_MS = 1000, 250
-- A woken run that has not come by then waits for something else too, and no room is kept for it.
local KEEP_ROOM_MS = 1000
local MAX_WAKES = 1000

-- When the model may next be called, and how soon after that again if it is throttled.
local function nextCallOf(ref)
  local json = call('HGET', $keys.throttles, ref)
  if not json then return now end
  local throttle, last = cjson.decode(json), tonumber(call('HGET', $keys.callTimes, ref)) or 0
  return math.max(now, throttle.resumeAt, last + throttle.intervalMs), throttle.intervalMs
end

local function expected(ref)
  return call('ZCOUNT', $keys.providerWoken .. ref, now - KEEP_ROOM_MS, '+inf')
end

local function sendToBack(flows, flow)
  call('ZADD', flows, endOfBand(flows, tonumber(flow:match('^%d+')) * BAND), flow)
end

-- Wakes as many of the provider's waiting runs as can now have a permit.
function ops.wakeForProvider(provider)
  local limit = tonumber(call('HGET', $keys.awaitedProviders, provider))
  if not limit then return end
  local free = limit > 0 and limit - call('HLEN', $keys.permits .. provider) or MAX_WAKES
  local room, allRoom = {}, 0
  for _, ref in ipairs(call('SMEMBERS', $keys.awaitedModels .. provider)) do
    local at, interval = nextCallOf(ref)
    local coming, calls = expected(ref), MAX_WAKES
    if interval then calls = math.floor((now + WAKE_AHEAD_MS - at) / interval) + 1 end
    room[ref] = math.max(0, math.min(calls - coming, call('SCARD', $keys.providerQueued .. ref)))
    allRoom, free = allRoom + room[ref], free - coming
  end

  local flows, place = $keys.providerFlows .. provider, 0
  for _ = 1, math.min(free, allRoom) do
    local flow, ref
    repeat
      if flow then place = place + 1 end
      flow = call('ZRANGE', flows, place, place)[1]
      ref = flow:match('^%d+ %S+ (.*)$')
    until room[ref] > 0
    room[ref] = room[ref] - 1
    local queue = $keys.providerFlow .. flow
    local run = call('ZPOPMIN', queue)[1]
    if call('EXISTS', queue) == 1 then sendToBack(flows, flow) else call('ZREM', flows, flow) end
    call('SREM', $keys.providerQueued .. ref, run)
    call('ZADD', $keys.providerWoken .. ref, now, run)
    askForWake(run)
  end
end

function ops.joinProviderQueue(provider, ref, flow, run, createdAt, limit)
  local flows = $keys.providerFlows .. provider
  call('HSET', $keys.awaitedProviders, provider, limit)
  call('SADD', $keys.awaitedModels .. provider, ref)
  call('ZREM', $keys.providerWoken .. ref, run)
  call('SADD', $keys.providerQueued .. ref, run)
  call('ZADD', $keys.providerFlow .. flow, createdAt, run)
  if not call('ZSCORE', flows, flow) then sendToBack(flows, flow) end
  ops.wakeForProvider(provider)
end

function ops.leaveProviderQueue(provider, ref, flow, run)
  local queue, models = $keys.providerFlow .. flow, $keys.awaitedModels .. provider
  local queued, woken = $keys.providerQueued .. ref, $keys.providerWoken .. ref
  call('ZREM', queue, run)
  if call('EXISTS', queue) == 0 then call('ZREM', $keys.providerFlows .. provider, flow) end
  call('SREM', queued, run)
  call('ZREM', woken, run)
  if call('EXISTS', queued, woken) == 0 then call('SREM', models, ref) end
  if call('EXISTS', models) == 0 then call('HDEL', $keys.awaitedProviders, provider) end
  ops.wakeForProvider(provider)
end

-- Gives a run a permit, unless others were first or it would have to wait too long. `limit` is 0 for none.
-- Returns the milliseconds until it may call, or false.
function ops.acquire(provider, ref, run, permit, limit)
  local permits, woken = $keys.permits .. provider, $keys.providerWoken .. ref
  local wasWoken = call('ZSCORE', woken, run)
  if not wasWoken then
    local rivals = limit > 0 and call('SMEMBERS', $keys.awaitedModels .. provider) or { ref }
    for _, rival in ipairs(rivals) do
      if call('EXISTS', $keys.providerQueued .. rival) == 1 or expected(rival) > 0 then return false end
    end
  end
  local at, interval = nextCallOf(ref)
  if at - now > (wasWoken and MAX_DELAY_MS or MAX_NEWCOMER_DELAY_MS) then return false end
  if limit > 0 then
    if call('HLEN', permits) >= limit then return false end
    call('HSET', permits, permit, process .. ' ' .. epoch)
  end
  if interval then call('HSET', $keys.callTimes, ref, at) end
  call('ZREM', woken, run)
  return math.floor(at - now)
end

-- At each heartbeat. Permits come back from dead processes, and from earlier epochs, whose return may have been lost.
local function wakeForProviders()
  for _, provider in ipairs(call('HKEYS', $keys.awaitedProviders)) do
    local key = $keys.permits .. provider
    local permits = call('HGETALL', key)
    for i = 1, #permits, 2 do
      local holder, since = permits[i + 1]:match('^(%S+) (%S+)$')
      if since ~= epoch or call('HEXISTS', $keys.fleet, holder) == 0 then call('HDEL', key, permits[i]) end
    end
    ops.wakeForProvider(provider)
  end
end
