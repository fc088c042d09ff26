#!lua
-- Starts an experiment afresh, if the meta hash's `field` holds what is `expected`: '' if there must be none.
-- The remaining arguments are the first snapshot's fields.
local field, expected, secret, window, retention, stickiness = unpack(ARGV, 1, 6)

if redis.call('HGET', META, 'secret') == secret then return 1 end -- sent again after a lost reply
if (redis.call('HGET', META, field) or '') ~= expected then return 0 end

local head = redis.call('HGET', META, 'head')
local at = int(math.max(now, (tonumber(head) or 0) + 1))
redis.call('UNLINK', unpack(KEYS))
redis.call('HSET', META, 'secret', secret, 'created', at, 'revision', at, 'head', at, 'floor', at, 'closed', 0,
  'window', window, 'retention', retention, 'stickiness', stickiness,
  'logged_bytes', 0, 'saved', at, 'saved_at', 0, 'saved_logged_bytes', 0, 'snapshot_bytes', 0, 'lease', 0)
redis.call('HSET', SNAPSHOT, unpack(ARGV, 7))
return 1
