#!lua flags=allow-oom
-- uses: log
-- Logs a new definition, unless another came after the one that it was derived from.
local meta = read_meta('head', 'revision', 'logged_bytes')
if not meta then return 0 end
if redis.call('HGET', META, 'defined') == args.attempt then -- sent again after a lost reply
  redis.call('HSET', META, 'defined', args.attempt) -- `WAIT` covers only writes that its own connection made
  return 1
end
if meta.revision ~= args.revision or (args.head and meta.head ~= args.head) then return 0 end

local at = next_time(meta)
append(meta, at, { unpack(ARGV, 2) })
redis.call('HSET', META, 'revision', int(at), 'defined', args.attempt)
set_lifetimes(args.lifetimes)
record_change(at, args.change)
return 1
