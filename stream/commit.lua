-- One atomic write of a partition's state, which only its owner may make.
-- KEYS: progress, log, outbox, blocks, stale
-- ARGV: owner, expected serial, log entry, outbox entry, outbox entries sent, log entries that the blocks replace,
--       then further commands, each as its number of words and those words
local progress, log, outbox, stale = KEYS[1], KEYS[2], KEYS[3], KEYS[5]
local found = redis.call('HMGET', progress, 'owner', 'serial')
if found[1] ~= ARGV[1] or found[2] ~= ARGV[2] then
  return false
end

-- A full Redis refuses a script at its first write or not at all.
redis.call('HINCRBY', progress, 'serial', 1)
redis.call('LTRIM', log, ARGV[6], -1)
redis.call('LTRIM', outbox, ARGV[5], -1)
if ARGV[3] ~= '' then redis.call('RPUSH', log, ARGV[3]) end
if ARGV[4] ~= '' then redis.call('RPUSH', outbox, ARGV[4]) end

local at = 7
while at <= #ARGV do
  local last = at + tonumber(ARGV[at])
  redis.call(unpack(ARGV, at + 1, last))
  at = last + 1
end
return redis.call('SPOP', stale, 10000)
