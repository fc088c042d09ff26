#!lua flags=no-writes
-- Returns about how many bytes the experiment holds, and how many rewards got each status.
local bytes, counts = 0, {}
for _, key in ipairs(KEYS) do
  bytes = bytes + (redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 64) or 0)
end
for status in pairs(COUNTED) do counts[status] = tonumber(redis.call('HGET', META, status)) or 0 end
counts.unconfirmed = tonumber(redis.call('HGET', META, 'unconfirmed')) or 0
return cmsgpack.pack({ bytes_held = bytes, outcomes = counts })
