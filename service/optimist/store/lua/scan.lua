#!lua flags=no-writes
-- uses: log
-- Returns a `Scan`: the retained frames after a time, up to about that many pages.
local meta = read_meta('floor', 'closed', 'retention')
if not meta then return false end
local expired = math.max(meta.floor, meta.closed, now - meta.retention)
return { now, expired, frames_after(math.max(args.after, expired), args.pages) }
