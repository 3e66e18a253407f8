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

-- Gives folders their ids.
--   folders            hash: id to { path, host }, where it was seen last
--   folder-marks       hash: a mark by which a folder is recognised, to its id
--   folder-holders:ID  set of the processes that have seen it, and may be alive
--   folders-of:DATA    hash: id to path, for those that the processes on one data folder have seen
--   folder-at          hash: path to the id that was seen there last

local function isHeldByAnother(id)
  local holders, isHeld = $keys.folderHolders .. id, false
  for _, holder in ipairs(call('SMEMBERS', holders)) do
    if call('PUBSUB', 'NUMSUB', $channels.process .. holder)[2] == 0 then
      call('SREM', holders, holder)
    elseif holder ~= process then
      isHeld = true
    end
  end
  return isHeld
end

-- Returns `ids.given`; else the id that one of the marks has; else `ids.usual`, or `ids.fresh` if that is another folder's.
function ops.identifyFolder(ids, marks, dataId, path, where)
  local id = ids.given
  for _, mark in ipairs(marks) do id = id or call('HGET', $keys.folderMarks, mark) end
  local isTaken = isHeldByAnother(id or ids.usual)
  id = id or (isTaken and ids.fresh or ids.usual)
  for _, mark in ipairs(marks) do call('HSET', $keys.folderMarks, mark, id) end
  call('SADD', $keys.folderHolders .. id, process)
  call('HSET', $keys.folders, id, where)
  call('HSET', $keys.foldersOfData .. dataId, id, path)
  call('HSET', $keys.folderAtPath, path, id)
  return id
end
