-- Shared by every script. Times are microseconds on Redis's clock, which a Lua number holds exactly.
local META, LOG, SNAPSHOT, MARKS, MARKS_DUE, UNITS, UNITS_DUE, RECEIPTS = unpack(KEYS)

local time = redis.call('TIME')
local now = time[1] * 1e6 + time[2]

-- Lua's own conversion to text keeps only 14 digits.
local function int(number) return string.format('%d', number) end

-- The named numbers of the meta hash, or nil if the experiment does not exist.
local function read_meta(...)
  local names, values, meta = { ... }, redis.call('HMGET', META, ...), {}
  if not values[1] then return nil end
  for i, name in ipairs(names) do meta[name] = assert(tonumber(values[i]), 'the meta hash is damaged') end
  return meta
end

-- Calls a variadic command in slices, since `unpack` fails near 8,000 values.
local function call_sliced(command, key, values)
  for first = 1, #values, 2000 do
    redis.call(command, key, unpack(values, first, math.min(first + 1999, #values)))
  end
end
