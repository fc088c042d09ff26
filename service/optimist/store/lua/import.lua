#!lua
-- uses: log
-- Logs one or more parts of an import. The number of parts that each import has logged is kept for good.
local meta = read_meta('head', 'revision', 'logged_bytes')
if not meta then return false end
local field = 'import:' .. args.source
local done = tonumber(redis.call('HGET', META, field)) or 0
if args.part + args.parts <= done then return 'duplicate' end
if args.part ~= done then return 'out_of_order' end
if meta.revision ~= args.revision then return 'stale' end

append(meta, next_time(meta), ARGV[2])
redis.call('HINCRBY', META, field, args.parts)
return 'applied'
