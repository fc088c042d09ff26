-- Decides what one reward or exposure amounts to. The reward state at a decision's position holds the time from
-- which it counts and its reward so far, which is what makes every reward count exactly once.
local NONE = 0 / 0

-- The decision's new total, or nil and why there is none.
local function combined(rules, previous, value, has_id)
  if previous ~= previous then return value end
  if rules.combine == 'sum' then return previous + value end
  if value == previous and not (has_id and rules.combine == 'max') then return nil, 'duplicate' end
  if rules.combine == 'max' then return math.max(previous, value) end
  return nil, 'ignored'
end

-- Returns a status, and for 'applied' the entry for the log. Without a value it only exposes the decision.
local function apply_feedback(meta, rules, at, feedback)
  local position, unit, value, reward_id = feedback.position, feedback.unit, feedback.value, feedback.reward_id
  if unit then
    local assignment = units:get(unit)
    if not assignment then return 'unknown' end
    position = assignment:sub(1, 16)
  end
  local decided, offset, size = struct.unpack(POSITION, position)
  if decided <= math.max(meta.closed, now - meta.window) then return 'late' end
  local record = read_bytes(decided, offset, size)
  if not record then return 'unknown' end

  local state, counted, previous = reward_states:get(position), decided, NONE
  if state then counted, previous = struct.unpack(REWARD_STATE, state) end
  local exposes = not state and record:byte(3) >= DEFERRED
  if exposes then counted = at end

  local total, refusal = NONE, nil
  if value then
    -- A unit may have had a new decision by the time that a reward is repeated, so its id is kept under both.
    local id = reward_id and redis.sha1hex(position .. reward_id):sub(1, 16)
    local units_id = id and unit and redis.sha1hex(unit .. reward_id):sub(1, 16)
    if (id and reward_states:get(id)) or (units_id and reward_states:get(units_id)) then return 'duplicate' end
    total, refusal = combined(rules, previous, value, id)
    if not total then return refusal end
    local within = math.min(math.max(total, rules.low), rules.high)
    if math.abs(total - within) > 1e-9 * math.abs(total) then return 'out_of_range' end -- beyond rounding
    total = within
    if units_id then reward_states:set(units_id, struct.pack('<I8', at)) end
    if id then reward_states:set(id, struct.pack('<I8', at)) end
  elseif not exposes then
    return 'duplicate'
  end
  reward_states:set(position, struct.pack(REWARD_STATE, counted, total))
  return 'applied', struct.pack(REWARD_ENTRY, decided, offset, counted, total, previous, exposes and 1 or 0), record
end
