#!lua flags=no-writes
-- uses: log
-- Returns the secret, the snapshot's position, the snapshot, and the frames after it.
local secret, position = unpack(redis.call('HMGET', META, 'secret', 'saved'))
local tail = secret and tail_after(position + 0)
return tail and { secret, position, redis.call('HGETALL', SNAPSHOT), tail }
