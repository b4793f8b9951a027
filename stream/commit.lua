-- One atomic write of a partition's state, which only its owner may make.
-- KEYS: progress, log, outbox, blocks, stale
-- ARGV: owner, expected serial, log entry, outbox entry, outbox entries sent, log entries that the blocks replace,
--       then further commands, each as its number of words and those words
local progress, log, outbox, blocks, stale = KEYS[1], KEYS[2], KEYS[3], KEYS[4], KEYS[5]
local found = redis.call('HMGET', progress, 'owner', 'serial', 'sizes')
if found[1] ~= ARGV[1] or found[2] ~= ARGV[2] then
  return false
end

local function sizes()
  return redis.call('LLEN', log) .. ' ' .. redis.call('LLEN', outbox) .. ' ' .. redis.call('HLEN', blocks)
end
if (found[3] or '0 0 0') ~= sizes() then
  return 0 -- a key was deleted or evicted
end

-- A full Redis refuses a script at its first write or not at all.
redis.call('HINCRBY', progress, 'serial', 1)
redis.call('LTRIM', log, ARGV[6], -1)
redis.call('LTRIM', outbox, ARGV[5], -1)
if ARGV[3] ~= '' then redis.call('RPUSH', log, ARGV[3]) end
if ARGV[4] ~= '' then redis.call('RPUSH', outbox, ARGV[4]) end

local at, failure = 7, nil
while at <= #ARGV do
  local last = at + tonumber(ARGV[at])
  local reply = redis.pcall(unpack(ARGV, at + 1, last))
  if type(reply) == 'table' and reply.err then failure = reply end
  at = last + 1
end
redis.call('HSET', progress, 'sizes', sizes())
return failure or redis.call('SPOP', stale, 10000)
