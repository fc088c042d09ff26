#!lua flags=allow-oom
-- uses: log
-- Adds fields to the draft of a snapshot, and stores that once it is whole, if it is newer than the last and of
-- this very log. Returns whether it wants more. It may run when Redis is full, because the log cannot be
-- trimmed without it.
local DRAFT, DRAFT_LIFE_MS = KEYS[#KEYS], 60000

local meta = read_meta('head', 'floor', 'revision', 'saved', 'logged_bytes')
if not meta or not continues(meta, args.position) then return 0 end
if args.position <= meta.saved then
  if args.position == meta.saved then redis.call('HSET', META, 'lease', 0) end -- its newer frames are still waiting
  return 0
end

take_over(meta)
if args.is_first then
  redis.call('UNLINK', DRAFT)
elseif redis.call('HGET', DRAFT, 'author') ~= args.author then
  return 0
end
redis.call('HSET', DRAFT, 'author', args.author, unpack(ARGV, 2))
if redis.call('HLEN', DRAFT) <= args.fields then
  redis.call('PEXPIRE', DRAFT, DRAFT_LIFE_MS)
  redis.call('HSET', META, 'lease', int(now + LEASE))
  return 1
end

-- An earlier release may have stored other lifetimes for the same definition.
if args.revision == meta.revision then set_lifetimes(args.lifetimes) end
redis.call('HDEL', DRAFT, 'author')
redis.call('PERSIST', DRAFT)
redis.call('UNLINK', SNAPSHOT)
redis.call('RENAME', DRAFT, SNAPSHOT)
redis.call('HSET', META, 'saved', int(args.position), 'saved_at', int(now),
  'saved_logged_bytes', int(meta.logged_bytes), 'snapshot_bytes', int(args.bytes), 'lease', 0)
return 0
