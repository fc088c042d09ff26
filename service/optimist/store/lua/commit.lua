#!lua
-- uses: log ledger reward
-- Records a batch of decisions and rewards as one frame, for each of several experiments, and returns the frames
-- that its writer lacks. A reply without a receipt means that the batch was refused, and nothing was written.
local HEADER, EMPTY = 9, {}

-- A claim is a decision under a unit or request id. It stands only if that key still holds what was expected.
-- Adds to the parts of a frame, and returns the outcomes and the frame's new size.
local function stake(claims, at, parts, size)
  local outcomes = {}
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
  return outcomes, size
end

-- Adds to the parts of a frame. Returns the verdicts, how many were applied, and what the meta hash is to count.
local function judge(rewards, meta, rules, at, parts)
  rules = { combine = rules[1], low = rules[2], high = rules[3] }
  local verdicts, records, counts = {}, {}, {}
  for i, reward in ipairs(rewards) do
    local verdict, entry, record = settle(meta, rules, at, unpack(reward))
    verdicts[i] = verdict
    if entry then parts[#parts + 1], records[#records + 1] = entry, record end
    if reward[3] and COUNTED[verdict] then counts[verdict] = (counts[verdict] or 0) + 1 end
  end
  for _, record in ipairs(records) do parts[#parts + 1] = record end
  return verdicts, #records, counts
end

-- Returns {head, frames, receipt}, and the batch's own frame if that is the next which its writer lacks.
local function commit(decisions, writer, sequence, deadline, revision, position, must_be_current, rules, claims, rewards)
  local meta = read_meta('head', 'floor', 'revision', 'window', 'closed', 'logged_bytes')
  if not meta then return false end
  local frames = lacking(meta, position)
  local reply = { meta.head, frames, false }

  -- A batch that is sent again, because its reply was lost, gets its first answer.
  local last = redis.call('HGET', RECEIPTS, writer)
  if last then
    local _, last_sequence, start = struct.unpack('<I8I8', last)
    if sequence == last_sequence then
      redis.call('HSET', RECEIPTS, writer, last) -- `WAIT` covers only writes that its own connection made
      reply[3] = cmsgpack.unpack(last:sub(start))
    end
    if sequence <= last_sequence then return reply end
  end
  -- Past its deadline, as when a frozen Redis resumes, its callers have been told that it failed.
  if now > deadline or revision ~= meta.revision or not frames or (must_be_current and position ~= meta.head) then
    return reply
  end

  local at, parts, size = next_time(meta), { '', decisions }, HEADER + #decisions
  local outcomes, verdicts, applied, counts = EMPTY, EMPTY, 0, EMPTY
  local is_keyed = #claims > 0 or #rewards > 0
  if is_keyed then
    open_ledgers()
    for _, due in ipairs({ MARKS_DUE, UNITS_DUE }) do redis.call('XLEN', due) end -- if damaged, fail before writing
    outcomes, size = stake(claims, at, parts, size)
    verdicts, applied, counts = judge(rewards, meta, rules, at, parts)
  end
  reply[3] = { at, meta.closed, outcomes, verdicts }

  local frame
  if size > HEADER or applied > 0 then
    parts[1] = struct.pack('<c1I4I4', 'E', size, applied)
    frame, reply[1] = table.concat(parts), at
    append(meta, at, frame, size > HEADER and struct.unpack('<I2', frame, HEADER + 1))
    if is_keyed then
      marks:flush(at)
      units:flush(at)
    end
  end
  for verdict, count in pairs(counts) do redis.call('HINCRBY', META, verdict, count) end
  if frame or next(counts) then
    redis.call('HSET', RECEIPTS, writer, struct.pack('<I8I8', now, sequence) .. cmsgpack.pack(reply[3]))
  end
  return reply, (#frames > 0 and frames[#frames][1] or position) == meta.head and frame
end

local replies, results = {}, { '' }
for i, terms in ipairs(cmsgpack.unpack(ARGV[1])) do
  use_keys(i)
  forget_pages()
  local reply, frame = commit(ARGV[1 + i], unpack(terms))
  replies[i], results[1 + i] = reply, frame or ''
end
results[1] = cmsgpack.pack({ now, replies })
return results
