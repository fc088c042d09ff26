#!lua flags=allow-oom
-- uses: log
-- Adds fields to the draft of a snapshot, and stores that once it is whole, if it is newer than the last and of
-- this very log. Returns whether it wants more. It may run when Redis is full, because the log cannot be
-- trimmed without it.
local DRAFT, DRAFT_LIFE_MS = KEYS[9], 60000
local position, author, is_first, fields, bytes = unpack(ARGV, 1, 5)

local meta = read_meta('head', 'floor', 'saved', 'logged_bytes')
if not meta or tonumber(position) <= meta.saved or not continues(meta, tonumber(position)) then return 0 end

if is_first == '1' then
  redis.call('UNLINK', DRAFT)
elseif redis.call('HGET', DRAFT, 'author') ~= author then
  return 0
end
redis.call('HSET', DRAFT, 'author', author, unpack(ARGV, 6))
if redis.call('HLEN', DRAFT) <= tonumber(fields) then
  redis.call('PEXPIRE', DRAFT, DRAFT_LIFE_MS)
  redis.call('HSET', META, 'lease', int(now + LEASE))
  return 1
end

redis.call('HDEL', DRAFT, 'author')
redis.call('PERSIST', DRAFT)
redis.call('UNLINK', SNAPSHOT)
redis.call('RENAME', DRAFT, SNAPSHOT)
redis.call('HSET', META, 'saved', position, 'saved_at', int(now), 'saved_logged_bytes', int(meta.logged_bytes),
  'snapshot_bytes', bytes, 'lease', 0)
return 0
