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
