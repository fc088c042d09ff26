#!lua flags=no-writes
-- uses: log
-- Returns the retained frames after a time, up to about that many pages.
local meta = read_meta('floor', 'closed', 'retention')
if not meta then return false end
local expired = math.max(meta.floor, meta.closed, now - meta.retention)
return cmsgpack.pack({ now = now, expired = expired, frames = frames_after(math.max(args.after, expired), args.pages) })
