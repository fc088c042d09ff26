#!lua
-- uses: log expiring_hash units reward
-- Logs a batch of decisions and rewards as one frame, for each of several experiments, and returns the frames that
-- its writer lacks. `messages.py` describes the arguments, and reads the replies.
local EMPTY = {}

-- Adds the records of each claim to the parts of a frame, unless its key holds something unexpected.
-- Returns the offset of each claim's records or else what its key holds, and the frame's new size.
local function apply_claims(claims, at, parts, size)
  local results = {}
  for i = 1, #claims do
    local claim = Claim(unpack(claims[i]))
    local hash, key, stored = reward_states, claim.key
    if claim.by_unit then
      hash, key, stored = units, find_or_join_unit(key, claim.previous_unit)
    else
      stored = hash:get(key)
    end
    if stored and stored ~= claim.expected then
      results[i] = stored
    else
      local records, first_size = claim.records, struct.unpack('<I2', claim.records)
      if has_flag(records, RETURNING) then records = revisit(records, first_size, at) end
      local position = struct.pack(POSITION, at, size, first_size)
      hash:set(key, position .. claim.assignment)
      if stored and claim.by_unit then reward_states:set(earlier_field(position), position:sub(1, 8) .. stored:sub(1, 16)) end
      results[i], parts[#parts + 1], size = size, records, size + #records
    end
  end
  return results, size
end

-- Stores attachments, each after the times when it was last and first used.
local function attach(attachments, at)
  local time = struct.pack('<I8', at)
  for field, content in pairs(attachments) do
    local stored = reward_states:get(field)
    reward_states:set(field, time .. (stored and stored:sub(9, 16) or time) .. content)
  end
end

-- Adds the rewards and exposures that count to the parts of a frame.
-- Returns the status of each, how many were added, and what the meta hash is to count.
local function apply_all_feedback(batch, meta, at, parts)
  local statuses, records, counts = {}, {}, {}
  for i, feedback in ipairs(batch.feedback) do
    local status, entry, record = apply_feedback(meta, batch.rules, at, feedback, counts)
    statuses[i] = status
    if entry then parts[#parts + 1], records[#records + 1] = entry, record end
    if feedback.value and not feedback.metric and COUNTED[status] then counts[status] = (counts[status] or 0) + 1 end
  end
  for _, record in ipairs(records) do parts[#parts + 1] = record end
  return statuses, #records, counts
end

-- Says whether Redis has had this batch or a later one, and returns the receipt if it was this one.
local function was_sent_before(batch, meta)
  if batch.position == meta.head and not batch.feedback then return false end -- it would have extended the log
  local last = redis.call('HGET', RECEIPTS, batch.writer)
  if not last then return false end
  local _, last_sequence, start = struct.unpack('<I8I8', last)
  if batch.sequence ~= last_sequence then return batch.sequence < last_sequence end
  redis.call('HSET', RECEIPTS, batch.writer, last) -- `WAIT` covers only writes that its own connection made
  return true, last:sub(start)
end

-- Writes a batch. Returns its receipt, its frame if it adds anything, and the log's new head.
local function write(batch, records, meta)
  local at, parts, size = next_time(meta), { '', records }, HEADER_SIZE + #records
  local claims, statuses, applied, counts = EMPTY, EMPTY, 0, EMPTY
  open_hashes()
  if batch.claims then claims, size = apply_claims(batch.claims, at, parts, size) end
  if batch.attachments and size > HEADER_SIZE then attach(batch.attachments, at) end
  if batch.feedback then statuses, applied, counts = apply_all_feedback(batch, meta, at, parts) end
  local receipt, frame = cmsgpack.pack({ at, meta.closed, claims, statuses })

  if size > HEADER_SIZE or applied > 0 then
    parts[1] = struct.pack(HEADER, EVENTS, size, applied)
    frame = table.concat(parts)
    append(meta, at, pages_of(frame, size > HEADER_SIZE and struct.unpack('<I2', frame, HEADER_SIZE + 1)))
  end
  local head = frame and at or meta.head
  reward_states:flush(head)
  if units:flush(head) then take_over(meta) end -- a login may join two units without a new decision
  for status, count in pairs(counts) do redis.call('HINCRBY', META, status, count) end
  if frame or next(counts) then
    redis.call('HSET', RECEIPTS, batch.writer, struct.pack('<I8I8', now, batch.sequence) .. receipt)
  end
  return receipt, frame, head
end

-- Returns the log's head, the frames that the writer lacks, the receipt, and the batch's own frame if that comes next.
-- Without a receipt, nothing was written.
local function commit(batch, records)
  local meta = read_meta('head', 'floor', 'revision', 'window', 'closed', 'logged_bytes')
  if not meta then return 0 end
  local frames = missing_frames(meta, batch.position)
  local missing = batch.position == meta.head and '' or frames -- even an empty table is slow to return

  -- A batch that is sent again, because its reply was lost, gets its first receipt.
  local is_repeat, first_receipt = was_sent_before(batch, meta)
  if is_repeat then return meta.head, missing, first_receipt end
  -- Past its deadline, as when a frozen Redis resumes, its callers have been told that it failed.
  local is_stale = batch.revision ~= meta.revision or (batch.must_be_current and batch.position ~= meta.head)
  if now > batch.start_by or is_stale or not frames then return meta.head, missing end

  local receipt, frame, head = write(batch, records, meta)
  return head, missing, receipt, (#frames > 0 and frames[#frames][1] or batch.position) == meta.head and frame
end

local replies = { now }
for i = 1, (#ARGV - 1) / 2 do
  use_keys(i)
  forget_pages()
  local head, missing, receipt, frame = commit(Commit(cmsgpack.unpack(ARGV[2 * i])), ARGV[2 * i + 1])
  replies[4 * i - 2], replies[4 * i - 1], replies[4 * i], replies[4 * i + 1] = head, missing or false, receipt or '', frame or ''
end
return replies
