#!lua
-- uses: log
-- Logs a new definition, unless another came after the one that it was derived from.
local revision, head, frame, window, retention, stickiness = unpack(ARGV)

local meta = read_meta('head', 'revision', 'logged_bytes')
if not meta then return 0 end
local digest = redis.sha1hex(revision .. frame)
if redis.call('HGET', META, 'defined') == digest then -- sent again after a lost reply
  redis.call('HSET', META, 'defined', digest) -- `WAIT` covers only writes that its own connection made
  return 1
end
if meta.revision ~= tonumber(revision) or (head ~= '' and meta.head ~= tonumber(head)) then return 0 end

local at = next_time(meta)
append(meta, at, frame)
redis.call('HSET', META, 'revision', int(at), 'defined', digest,
  'window', window, 'retention', retention, 'stickiness', stickiness)
return 1
