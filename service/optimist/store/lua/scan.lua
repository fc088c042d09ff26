#!lua flags=no-writes
-- uses: log
-- Returns a few retained frames after a time: few, so that an export holds up no decision.
local meta = read_meta('floor', 'closed', 'retention')
if not meta then return false end
local expired = math.max(meta.floor, meta.closed, now - meta.retention)
return cmsgpack.pack({ now = now, expired = expired, frames = frames_after(math.max(args.after, expired), 16) })
