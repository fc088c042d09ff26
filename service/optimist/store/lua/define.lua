#!lua
-- uses: log
-- Logs a new definition, unless another came after the one that it was derived from.
local revision, head, frame, window, retention, stickiness = unpack(ARGV)

local meta = read_meta('head', 'revision', 'logged_bytes')
if not meta or meta.revision ~= tonumber(revision) or (head ~= '' and meta.head ~= tonumber(head)) then return 0 end

local at = next_time(meta)
append(meta, at, frame)
redis.call('HSET', META, 'revision', int(at), 'window', window, 'retention', retention, 'stickiness', stickiness)
return 1
