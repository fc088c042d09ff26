#!lua
-- uses: log ledger reward
-- Records one batch of decisions and rewards as one frame, and returns the frames that its writer lacks.
-- A reply without a receipt means that the batch was refused, and nothing was written.
local writer, sequence, deadline, revision, position, must_be_current, rules, claims, rewards =
  unpack(cmsgpack.unpack(ARGV[1]))
local decisions, HEADER = ARGV[2], 9
local COUNTED = { applied = true, duplicate = true, ignored = true, late = true }

local meta = read_meta('head', 'floor', 'revision', 'window', 'closed')
if not meta then return false end
local lacking = tail(meta, position)
local function reply(receipt, frame) return { cmsgpack.pack({ lacking, receipt or false }), frame } end

-- A batch that is sent again, because its reply was lost, gets its first answer.
local last = redis.call('HGET', RECEIPTS, writer)
if last then
  local _, last_sequence, start = struct.unpack('<I8I8', last)
  if sequence == last_sequence then
    redis.call('HSET', RECEIPTS, writer, last) -- `WAIT` covers only writes that its own connection made
    return reply(last:sub(start))
  end
  if sequence < last_sequence then return reply() end
end
-- Its callers have been told that it failed, as when a frozen Redis resumes.
if now > deadline then return reply() end
if revision ~= meta.revision or not lacking[3] or (must_be_current and position ~= meta.head) then
  return reply()
end

-- A claim is a decision under a unit or request id. It stands only if that key still holds what was expected.
local at, parts, size, outcomes = next_time(meta), { '', decisions }, HEADER + #decisions, {}
for i, claim in ipairs(claims) do
  local key, by_unit, expected, records, note = unpack(claim)
  local book = by_unit and units or marks
  local memo = book:get(key)
  if memo and memo ~= expected then
    outcomes[i] = memo
  else
    book:set(key, struct.pack(POSITION, at, size, (struct.unpack('<I2', records))) .. note)
    outcomes[i], parts[#parts + 1], size = size, records, size + #records
  end
end

local verdicts, records, counts = {}, {}, {}
for i, reward in ipairs(rewards) do
  local verdict, entry, record = settle(meta, rules, at, unpack(reward))
  verdicts[i] = verdict
  if entry then parts[#parts + 1], records[#records + 1] = entry, record end
  if reward[3] and COUNTED[verdict] then counts[verdict] = (counts[verdict] or 0) + 1 end
end

local receipt = cmsgpack.pack({ at, meta.closed, outcomes, verdicts })
local has_events, own_frame = size > HEADER or #records > 0, nil
if has_events then
  parts[1] = struct.pack('<c1I4I4', 'E', size, #records)
  for _, record in ipairs(records) do parts[#parts + 1] = record end
  local frame = table.concat(parts)
  append(at, frame, size > HEADER and struct.unpack('<I2', frame, HEADER + 1))
  marks:flush(at)
  units:flush(at)
  local frames = lacking[3]
  if (#frames > 0 and frames[#frames][1] or position) == meta.head then own_frame = frame end
  lacking[2] = at
end
for verdict, count in pairs(counts) do redis.call('HINCRBY', META, verdict, count) end
if has_events or next(counts) then
  redis.call('HSET', RECEIPTS, writer, struct.pack('<I8I8', now, sequence) .. receipt)
end
return reply(receipt, own_frame)
