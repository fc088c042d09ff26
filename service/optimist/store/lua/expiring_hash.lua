-- A hash whose fields expire, which Redis 7.0 cannot do by itself. Every field is 16 bytes, every value starts
-- with a time, and a companion stream lists the fields in the order of their writing.
local ExpiringHash = {}
ExpiringHash.__index = ExpiringHash

-- Turns to an experiment's keys. The tables are used again, since making them costs as much as a command.
function ExpiringHash:open(hash, due) self.hash, self.due = hash, due end

function ExpiringHash:get(field) return self.staged[field] or redis.call('HGET', self.hash, field) end

-- Only stages the write: a script that fails midway keeps what it wrote, so all checks come first.
function ExpiringHash:set(field, value)
  local fields, staged = self.fields, self.staged
  if not fields[1] then redis.call('XLEN', self.due) end -- fails if it is damaged
  if not staged[field] then fields[#fields + 1] = field end
  staged[field] = value
end

function ExpiringHash:flush(at)
  local fields, staged = self.fields, self.staged
  if not fields[1] then return false end
  local pairs = { false, false }
  redis.call('XADD', self.due, int(at) .. '-*', 'f', table.concat(fields))
  for i = 1, #fields do
    local field = fields[i]
    pairs[2 * i - 1], pairs[2 * i], staged[field], fields[i] = field, staged[field], nil, nil
  end
  call_sliced('HSET', self.hash, pairs)
  return true
end

-- A field may have an owner in place of a time. It then lives for as long as that other field does.
local NO_TIME = ('\0'):rep(16)

function ExpiringHash:set_owned(field, owner) self:set(field, NO_TIME .. owner) end

local function owner_in(value) return value and value:sub(1, 16) == NO_TIME and value:sub(17) end

-- Deletes a few thousand fields whose time is `cutoff` or earlier. Returns whether more may be due.
-- Those whose owner lives on are staged, to be listed again.
function ExpiringHash:expire(cutoff)
  local budget = 5000
  while budget > 0 do
    local entry = redis.call('XRANGE', self.due, '-', int(cutoff), 'COUNT', 1)[1]
    if not entry then return false end
    for field in entry[2][2]:gmatch(('.'):rep(16)) do
      local value = redis.call('HGET', self.hash, field)
      local owner = owner_in(value)
      local timed = owner and (redis.call('HGET', self.hash, owner) or NO_TIME) or value
      if timed and struct.unpack('<I8', timed) <= cutoff then
        redis.call('HDEL', self.hash, field)
      elseif owner then
        self:set(field, value)
      end
      budget = budget - 1
    end
    redis.call('XDEL', self.due, entry[1])
  end
  return true
end

local reward_states = setmetatable({ staged = {}, fields = {} }, ExpiringHash)
local units = setmetatable({ staged = {}, fields = {} }, ExpiringHash)

local function open_hashes()
  reward_states:open(REWARD_STATES, REWARD_STATES_DUE)
  units:open(UNITS, UNITS_DUE)
end
