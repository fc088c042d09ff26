#!lua flags=no-writes
-- Returns about how many bytes the experiment holds, and how many rewards got each verdict.
local bytes, counts = 0, {}
for _, key in ipairs(KEYS) do
  bytes = bytes + (redis.call('MEMORY', 'USAGE', key, 'SAMPLES', 64) or 0)
end
for verdict in pairs(COUNTED) do counts[verdict] = tonumber(redis.call('HGET', META, verdict)) or 0 end
return cmsgpack.pack({ bytes, counts })
