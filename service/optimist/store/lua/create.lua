#!lua
-- Starts an experiment afresh. `replaces` is '' if it must not exist, '*' to replace whatever is there,
-- or the head that its log must still have. The remaining arguments are the first snapshot's fields.
local replaces, secret, window, retention, stickiness = unpack(ARGV, 1, 5)

if redis.call('HGET', META, 'secret') == secret then return 1 end -- sent again after a lost reply
local head = redis.call('HGET', META, 'head') or ''
if replaces ~= head and (replaces ~= '*' or head == '') then return 0 end

local at = int(math.max(now, (tonumber(head) or 0) + 1))
redis.call('UNLINK', unpack(KEYS))
redis.call('HSET', META, 'secret', secret, 'created', at, 'revision', at, 'head', at, 'floor', at, 'closed', 0,
  'window', window, 'retention', retention, 'stickiness', stickiness,
  'logged_bytes', 0, 'saved', at, 'saved_at', 0, 'saved_logged_bytes', 0, 'snapshot_bytes', 0, 'lease', 0)
redis.call('HSET', SNAPSHOT, unpack(ARGV, 6))
return 1
