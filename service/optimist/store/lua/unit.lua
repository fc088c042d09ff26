#!lua flags=no-writes
-- uses: expiring_hash units
-- Returns a unit's assignment, or an empty string.
open_hashes()
return select(2, find_unit(args.unit)) or ''
