-- Shared by every script. Times are microseconds on Redis's clock, which a Lua number holds exactly.
local META, LOG, SNAPSHOT, MARKS, MARKS_DUE, UNITS, UNITS_DUE, RECEIPTS = unpack(KEYS, 1, 8)

-- Turns to the keys of the script's nth experiment.
local function use_keys(n)
  META, LOG, SNAPSHOT, MARKS, MARKS_DUE, UNITS, UNITS_DUE, RECEIPTS = unpack(KEYS, 8 * n - 7, 8 * n)
end

-- The verdicts on rewards that the meta hash counts.
local COUNTED = { applied = true, duplicate = true, ignored = true, late = true }

-- How long the saving of a snapshot is left to the worker that was given it.
local LEASE = 5e6

local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]

-- Lua's own conversion to text keeps only 14 digits.
local function int(number) return string.format('%d', number) end

-- The named numbers of the meta hash, or nil if the experiment does not exist.
-- A later release may take an experiment over while this one runs, so its format is checked every time.
local function read_meta(...)
  local names, values, meta = { ... }, redis.call('HMGET', META, ...), {}
  if not values[1] then return nil end
  local format = tonumber(redis.pcall('HGET', SNAPSHOT, 'format'))
  if format and format > FORMAT then error({ err = 'NEWER ' .. int(format) }) end
  for i = 1, #names do meta[names[i]] = values[i] + 0 end -- fails if the hash is damaged
  return meta
end

-- Calls a variadic command in slices, since `unpack` fails near 8,000 values.
local function call_sliced(command, key, values)
  for first = 1, #values, 2000 do
    redis.call(command, key, unpack(values, first, math.min(first + 1999, #values)))
  end
end
