#!lua flags=no-writes
-- uses: log
-- Returns the frames after a position.
local meta = read_meta('head', 'floor')
redis.call('XLEN', LOG) -- fails if it is damaged, even for a reader that lacks nothing
return meta and cmsgpack.pack({ now = now, head = meta.head, frames = missing_frames(meta, args.position) }) or false
