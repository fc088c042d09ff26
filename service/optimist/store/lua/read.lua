#!lua flags=no-writes
-- uses: log
-- Returns the frames after a position.
return tail_after(args.position)
