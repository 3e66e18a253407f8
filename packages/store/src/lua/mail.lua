-- Waking, without anyone reading or rewriting the run that waits.

local function askForWake(id)
  ops.enqueue($services.wake, 'wake ' .. id)
end

-- Asks for a wake if the inbox's weight has reached the threshold, which is stored as `alarm`.
local function checkWeight(mailbox)
  local fields = call('HMGET', $keys.inboxWeight .. mailbox, 'weight', 'alarm')
  if fields[2] and (tonumber(fields[1]) or 0) >= tonumber(fields[2]) then askForWake(mailbox) end
end

function ops.post(mailbox, mail, weight)
  call('RPUSH', $keys.inbox .. mailbox, mail)
  call('HINCRBY', $keys.inboxWeight .. mailbox, 'weight', weight)
  checkWeight(mailbox)
end

function ops.setWakeThreshold(mailbox, weight)
  call('HSET', $keys.inboxWeight .. mailbox, 'alarm', weight)
  checkWeight(mailbox)
end

-- Sets a countdown latch that wakes `waiter` when `count` of the `runs` are final.
function ops.await(waiter, latch, runs, count)
  for _, run in ipairs(runs) do
    local record = call('HMGET', $keys.run .. run, 'v', 'final')
    if record[2] or not record[1] then
      count = count - 1
    else
      call('SADD', $keys.waiters .. run, waiter .. ' ' .. latch)
    end
  end
  if count <= 0 then return askForWake(waiter) end
  call('HSET', $keys.latches .. waiter, latch, count)
end

-- Counts a final run off the latches that wait for it. A pause opens them at once.
function ops.settle(run, paused)
  local key = $keys.waiters .. run
  local waiters = call('SMEMBERS', key)
  for _, entry in ipairs(waiters) do
    local waiter, latch = entry:match('^(%S+) (%S+)$')
    local latches = $keys.latches .. waiter
    if call('HEXISTS', latches, latch) == 1 and (paused or call('HINCRBY', latches, latch, -1) <= 0) then
      askForWake(waiter)
    end
  end
  if #waiters > 0 then call('DEL', key) end
  call('PUBLISH', $channels.run .. run, '')
end
