#!lua flags=no-writes
-- Returns the secret, the snapshot's position, and the snapshot.
local secret, position = unpack(redis.call('HMGET', META, 'secret', 'saved'))
return secret and { secret, position, redis.call('HGETALL', SNAPSHOT) }
