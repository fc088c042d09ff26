#!lua flags=allow-oom
-- uses: log
-- Stores a snapshot if it is newer than the last, and of this very log. It may run when Redis is full,
-- because the log cannot be trimmed without it.
local position = tonumber(ARGV[1])

local meta = read_meta('head', 'floor', 'saved', 'logged_bytes')
if not meta or position <= meta.saved or not continues(meta, position) then return 0 end

local bytes = 0
for i = 2, #ARGV do bytes = bytes + #ARGV[i] end
redis.call('UNLINK', SNAPSHOT)
redis.call('HSET', SNAPSHOT, unpack(ARGV, 2))
redis.call('HSET', META, 'saved', ARGV[1], 'saved_at', int(now), 'saved_logged_bytes', int(meta.logged_bytes),
  'snapshot_bytes', bytes, 'lease', 0)
return 1
