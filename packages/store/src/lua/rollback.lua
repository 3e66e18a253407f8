-- Finds out whether Redis has taken back writes that the caller has seen, as a failover or a restore can.
--   head            "EPOCH PROCESS BATCH": the last batch that was applied. The caller sends the last head that it saw
--   replay:PROCESS  "BATCH REPLY": that process's last batch
-- Redis loses writes only from the end, so if that batch is still here, so is everything before it. Whoever finds one
-- missing starts a new epoch, since its number is about to be passed again, and the others could no longer tell.

local head = call('GET', $keys.head) or ''
local newEpoch = time[1] .. '.' .. time[2]
local epoch = head:match('^%S+') or newEpoch

local function lastBatchOf(id)
  return tonumber(call('GETRANGE', $keys.replay .. id, 0, 15):match('^%d+')) or 0
end

-- Whether everything up to an earlier head is surely still here.
function ops.survived(earlier)
  if earlier == '' or earlier == head then return true end
  local itsEpoch, writer, number = earlier:match('^(%S+) (%S+) (%d+)$')
  return itsEpoch == epoch and lastBatchOf(writer) >= tonumber(number)
end

local rolledBack = not ops.survived(seen)
if rolledBack and seen:match('^%S+') == epoch then epoch = newEpoch end
