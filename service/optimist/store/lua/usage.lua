#!lua flags=no-writes
-- Returns about how many bytes the experiment holds, and the named counters.
local bytes = 0
for _, key in ipairs(KEYS) do
  bytes = bytes + (redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 64) or 0)
end
return { bytes, unpack(redis.call('HMGET', META, unpack(ARGV))) }
