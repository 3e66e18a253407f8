-- Waking, without anyone reading or rewriting the run that waits.

local function askForWake(id)
  ops.enqueue($chores.wake, 'wake ' .. id)
end

function ops.post(mailbox, mail, weight)
  local scale = $keys.scale .. mailbox
  call('RPUSH', $keys.inbox .. mailbox, mail)
  local total = call('HINCRBY', scale, 'weight', weight)
  local alarm = tonumber(call('HGET', scale, 'alarm'))
  if alarm and total >= alarm then askForWake(mailbox) end
end

function ops.arm(mailbox, alarm)
  local scale = $keys.scale .. mailbox
  call('HSET', scale, 'alarm', alarm)
  if (tonumber(call('HGET', scale, 'weight')) or 0) >= alarm then askForWake(mailbox) end
end

-- Sets a latch of `waiter`'s that trips when `count` of the `runs` are final.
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

-- Counts a final run off the latches that wait for it. A pause trips them outright.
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
