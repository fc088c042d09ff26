#!lua flags=no-writes
-- Returns the next entries of the three streams after the given ids, with the current value of each field that
-- they list. Every write adds to a stream, so once all three are exhausted the caller holds one consistent state,
-- and the meta hash and the snapshot complete it.
local BUDGET = 2 ^ 19 -- bytes of one stream in one call

local secret = redis.call('HGET', META, 'secret')
if not secret then return false end

local parts, is_last = {}, true
for i, pair in ipairs({ { LOG }, { REWARD_STATES_DUE, REWARD_STATES }, { UNITS_DUE, UNITS } }) do
  local stream, hash = unpack(pair)
  local cursor, entries, fields, bytes = args.cursors[i], {}, {}, 0
  while true do
    local found = redis.call('XRANGE', stream, '(' .. cursor, '+', 'COUNT', 16)
    if #found == 0 then break end
    if bytes > BUDGET then
      is_last = false
      break
    end
    for _, entry in ipairs(found) do
      cursor, entries[#entries + 1] = entry[1], { entry[1], entry[2][1], entry[2][2] }
      bytes = bytes + #entry[2][2] * (hash and 8 or 1)
      for field in (hash and entry[2][2] or ''):gmatch(('.'):rep(16)) do
        fields[field] = redis.call('HGET', hash, field) or nil
      end
    end
  end
  parts[i] = { entries, fields }
end
return { secret, cmsgpack.pack(parts), is_last and { redis.call('HGETALL', META), redis.call('HGETALL', SNAPSHOT) } }
