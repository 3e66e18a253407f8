-- Usage that has yet to be added to the history database.
--   usage        hash of the sums that commits add to
--   usageMoving  those that a mover has set aside, until the database has them
--   usageEpoch   the epoch of the mover that last did so, by which the database knows a repeat

-- Returns { epoch, fields and values }, of what an earlier mover left if there is any.
function ops.takeUsage(epoch)
  if call('EXISTS', $keys.usageMoving) == 0 then
    if call('EXISTS', $keys.usage) == 0 then return false end
    call('RENAME', $keys.usage, $keys.usageMoving)
    call('SET', $keys.usageEpoch, epoch)
  end
  return { call('GET', $keys.usageEpoch), call('HGETALL', $keys.usageMoving) }
end

-- Asks for a work item if a period's ledger has spent so many tokens or so much money, unless it has warned already.
function ops.enqueueIfSpent(key, tokens, nanoUsd, agenda, member)
  local sums = call('HMGET', key, 'warnings', 'inputTokens', 'outputTokens', 'lostTokens', 'nanoUsd', 'lostNanoUsd')
  if sums[1] then return end
  for i = 2, #sums do sums[i] = tonumber(sums[i]) or 0 end
  if (tokens and sums[2] + sums[3] + sums[4] >= tokens) or (nanoUsd and sums[5] + sums[6] >= nanoUsd) then
    ops.enqueue(agenda, member)
  end
end
