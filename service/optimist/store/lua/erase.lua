#!lua flags=allow-oom
-- Forgets a unit. Its decisions stay in the statistics and the log, which never said whose they were.
return redis.call('HDEL', UNITS, args.unit)
