-- The units hash holds four kinds of field:
--   a unit's key        its assignment: see `assignment.py`
--   another key of it   owned by the first, once a login has joined them
--   a reward id         owned by the unit that it was sent for
--   a trial             when it was last active, the sum of its rewards, and how many of its decisions have had one.
--                       It is written at the trial's first reward or, if it began deferred, at its first exposure.
local TRIAL_TOTALS = '<I8dI4'

local function has_flag(record, flag) return bit.band(record:byte(3), flag) ~= 0 end

-- Returns the key that a unit's assignment is kept under, and the assignment if it has one.
local function find_unit(key)
  local value = units:get(key)
  local owner = owner_in(value)
  if not owner then return key, value end
  local assignment = units:get(owner)
  if assignment and not owner_in(assignment) then return owner, assignment end
  return key, nil
end

-- The same, but a unit that is new becomes one with the unit that it was before it logged in.
local function find_or_join_unit(key, previous_key)
  local own_key, assignment = find_unit(key)
  if assignment or not previous_key then return own_key, assignment end
  own_key, assignment = find_unit(previous_key)
  if own_key ~= key then units:set_owned(key, own_key) end
  return own_key, assignment
end

-- Returns the field of the trial of a unit's decision, and whether the trial's first decision was deferred.
local function trial_of(record, decided, offset)
  local flags, _ = record:byte(3)
  if has_flag(record, RETURNING) then
    decided, offset, _, flags = struct.unpack('<I8I4I2B', record, #record - TRIAL_SIZE + 1)
  end
  return struct.pack('<I8I4c4', decided, offset, 'sums'), bit.band(flags, DEFERRED) ~= 0
end

-- Keeps the trial of a returning unit alive. Returns its records, with a note in the first if that enrols the unit.
local function revisit(records, size, at)
  local field, began_deferred = trial_of(records:sub(1, size))
  local totals = units:get(field)
  if totals then
    units:set(field, struct.pack('<I8', at) .. totals:sub(9))
  elseif began_deferred and not has_flag(records, DEFERRED) then
    units:set(field, struct.pack(TRIAL_TOTALS, at, 0, 0))
    return records:sub(1, size - 1) .. '\1' .. records:sub(size + 1)
  end
  return records
end
