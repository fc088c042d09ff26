#!lua
-- uses: log
-- Logs some rows of one or more parts of an import, if they are the next. Returns a status or, while these parts have
-- more to come, how many of their rows are logged. The number of parts that each import has logged is kept for good.
local meta = read_meta('head', 'revision', 'logged_bytes')
if not meta then return false end
local parts_field, rows_field = 'import:' .. args.source, 'import_rows:' .. args.source
local parts = tonumber(redis.call('HGET', META, parts_field)) or 0
local rows = tonumber(redis.call('HGET', META, rows_field)) or 0 -- beyond those parts
if args.part + args.parts <= parts then
  redis.call('HSET', META, parts_field, parts) -- `WAIT` covers only writes that its own connection made
  return 'duplicate'
end
if args.part ~= parts then return 'out_of_order' end
if meta.revision ~= args.revision then return 'stale' end

local is_next = args.first_row == rows
if is_next then
  append(meta, next_time(meta), { unpack(ARGV, 2) })
  rows = args.end_row
end
if rows < args.rows then
  redis.call('HSET', META, rows_field, rows)
  return rows
end
redis.call('HINCRBY', META, parts_field, args.parts)
-- Rows are left over if the request that was interrupted held more parts than this one.
if rows > args.rows then redis.call('HSET', META, rows_field, rows - args.rows) else redis.call('HDEL', META, rows_field) end
return is_next and 'applied' or 'duplicate'
