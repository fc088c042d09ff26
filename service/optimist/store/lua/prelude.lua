-- Shared by every script. Times are microseconds on Redis's clock, which a Lua number holds exactly.
-- `scripts.py` puts the constants, the names of the keys and `use_keys` before this.
local args = cmsgpack.unpack(ARGV[1])
use_keys(1)

-- The statuses of rewards that the meta hash counts.
local COUNTED = { applied = true, duplicate = true, ignored = true, late = true, unexposed = true }

-- How long the saving of a snapshot is left to the worker that was given it.
local LEASE = 5e6

-- A simulation passes the time on its own clock.
local time = redis.call('TIME')
local now = args.now or time[1] * 1e6 + time[2]

-- Lua's own conversion to text keeps only 14 digits. Most calls are for the time.
local now_as_text = string.format('%d', now)
local function int(number) return number == now and now_as_text or string.format('%d', number) end

-- The named numbers of the meta hash, or nil if the experiment does not exist.
-- A later release may take an experiment over while this one runs, so its format is checked every time.
local function read_meta(...)
  local names, values = { ... }, redis.call('HMGET', META, ...)
  if not values[1] then return nil end
  local format = tonumber(redis.pcall('HGET', SNAPSHOT, 'format'))
  if format and format > FORMAT then error({ err = 'NEWER ' .. int(format) }) end
  local meta = { format = format }
  for i = 1, #names do meta[names[i]] = values[i] + 0 end -- fails if the hash is damaged
  return meta
end

-- Makes earlier releases leave the experiment alone, since they cannot read what this one is about to write.
local function take_over(meta)
  if meta.format and meta.format < FORMAT then
    redis.call('HSETNX', SNAPSHOT, 'written_in', meta.format)
    redis.call('HSET', SNAPSHOT, 'format', FORMAT)
    meta.format = FORMAT
  end
end

-- Adds to the experiment's history of changes.
local function record_change(at, change)
  if change then redis.call('HSET', META, 'change:' .. int(at), change) end
end

-- Returns that history as fields and values in turn.
local function recorded_changes()
  local fields, changes = redis.call('HGETALL', META), {}
  for i = 1, #fields, 2 do
    if fields[i]:sub(1, 7) == 'change:' then changes[#changes + 1], changes[#changes + 2] = fields[i], fields[i + 1] end
  end
  return changes
end

local function set_lifetimes(lifetimes)
  for name, microseconds in pairs(lifetimes) do redis.call('HSET', META, name, int(microseconds)) end
end

-- Calls a variadic command in slices, since `unpack` fails near 8,000 values.
local function call_sliced(command, key, values)
  for first = 1, #values, 2000 do
    redis.call(command, key, unpack(values, first, math.min(first + 1999, #values)))
  end
end
