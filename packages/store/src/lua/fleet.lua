-- Who is alive. `fleet` is a hash of process id to { at, leaseMs, name, services, revision }.

local MAX_TIMERS_PER_TICK = 2000
-- How long the configuration that was loaded last still counts once its process has gone, as for a restart.
local LATEST_CONFIG_MS = 60000
local hasTicked = false

local function takeBackClaims(id, lastAlive)
  for _, agenda in ipairs(AGENDAS) do
    local held = $keys.held .. agenda
    local holds = call('HGETALL', held)
    for i = 1, #holds, 2 do
      if holds[i + 1]:sub(1, #id + 1) == id .. ':' then
        call('HDEL', held, holds[i])
        call('HSET', $keys.lost .. agenda, holds[i], lastAlive)
        makeReady(agenda, stamp() - AHEAD, holds[i])
      end
    end
  end
end

local function evict(id, lastAlive)
  takeBackClaims(id, lastAlive)
  call('HDEL', $keys.fleet, id)
  call('HDEL', $keys.profiles, id)
  if call('HGET', $keys.latestConfig, 'process') == id then call('PEXPIRE', $keys.latestConfig, LATEST_CONFIG_MS) end
end

local function popDue(key)
  local due = call('ZRANGE', key, '-inf', now, 'BYSCORE', 'LIMIT', 0, MAX_TIMERS_PER_TICK)
  if due[1] then call('ZREM', key, unpack(due)) end
  return due
end

-- The heartbeat and the reconciler: says that this process lives, takes back the claims of those that do not, and makes
-- due timers ready. A process is dead when its connection has closed, or when it has been silent for its lease.
-- No process is evicted while `inGrace`, nor for `graceMs` after `server` (Redis's run id) has changed.
-- Returns { now, rejoined, depths = { [agenda] = ready members }, passedOn = { [agenda] = { [queue] = members } } }.
function ops.tick(member, server, inGrace, graceMs)
  local fleet, grace = $keys.fleet, $keys.grace
  local previous = call('GET', $keys.server)
  if previous ~= server then
    call('SET', $keys.server, server)
    if previous then call('SET', grace, 1, 'PX', graceMs) end
  end
  inGrace = inGrace or call('EXISTS', grace) == 1
  -- A long gap in this process's own beats may have been Redis's, and so everyone's.
  local own = call('HGET', fleet, process)
  inGrace = inGrace or (own and now - cjson.decode(own).at > member.leaseMs / 2)

  member.at, hasTicked = now, true
  local rejoined = call('HSET', fleet, process, cjson.encode(member)) == 1
  local all = call('HGETALL', fleet)
  for i = 1, #all, 2 do
    local id, other = all[i], cjson.decode(all[i + 1])
    local dead = now - other.at > other.leaseMs or call('PUBSUB', 'NUMSUB', $channels.process .. id)[2] == 0
    if dead and not inGrace and id ~= process then evict(id, other.at) end
  end

  wakeForProviders()
  local depths, passedOn = {}, {}
  for _, agenda in ipairs(AGENDAS) do
    for _, due in ipairs(popDue($keys.timers .. agenda)) do ops.enqueue(agenda, due) end
    -- A work item that has failed goes behind all that have not.
    local shift = agenda == TURNS and -AHEAD or AHEAD
    for _, due in ipairs(popDue($keys.retries .. agenda)) do makeReady(agenda, stamp() + shift, due) end
    depths[agenda] = call('ZCARD', $keys.ready .. agenda) + (agenda == TURNS and call('ZCARD', LARGE) or 0)
    passedOn[agenda] = countPassed(agenda)
  end
  return { now = now, rejoined = rejoined, depths = depths, passedOn = passedOn }
end

function ops.leave()
  evict(process, now)
end
