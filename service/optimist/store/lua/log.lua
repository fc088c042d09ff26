-- Lua hashes every string that it makes, so long ones are copied as little as they can be.
--
-- The log is a stream of frames, each named by its time. A frame is cut into pages `<time>-0`, `<time>-1`, …
-- which just fill a 4 KiB allocation: no memory is lost to rounding, and one record is cheap to read.
local PAGE = 4048
local TAIL_PAGES = 128

local function next_time(meta) return math.max(now, meta.head + 1) end

local function append(at, frame)
  local id = int(at)
  for page = 0, math.ceil(#frame / PAGE) - 1 do
    redis.call('XADD', LOG, id .. '-' .. int(page), 'p', frame:sub(page * PAGE + 1, (page + 1) * PAGE))
  end
  redis.call('HSET', META, 'head', id)
  redis.call('HINCRBY', META, 'logged_bytes', #frame)
end

local pages = {}

local function read_page(at, number)
  local known = pages[at] or {}
  pages[at] = known
  if known[number] == nil then
    local id = int(at) .. '-' .. int(number)
    local entry = redis.call('XRANGE', LOG, id, id)[1]
    known[number] = entry and entry[2][2] or false
  end
  return known[number]
end

-- `size` bytes from `offset` in the frame at `at`, or nil if the log does not have them.
local function read_bytes(at, offset, size)
  local start = offset % PAGE
  local page = read_page(at, (offset - start) / PAGE)
  if not page then return nil end
  if start + size <= PAGE then return page:sub(start + 1, start + size) end
  local rest = read_bytes(at, offset - start + PAGE, start + size - PAGE)
  return rest and page:sub(start + 1) .. rest
end

-- Whether the log goes on from `position`. It does not if that frame was trimmed, or lost in a failover.
local function continues(meta, position)
  if position == meta.head or position == meta.floor then return true end
  return position > meta.floor and read_bytes(position, 0, 1) ~= nil
end

-- The next whole frames after `position`, as {time, bytes} pairs: all of them, or about `most` pages' worth.
local function frames_after(position, most)
  local entries = redis.call('XRANGE', LOG, int(position + 1), '+', 'COUNT', most)
  if #entries == most then
    local last = entries[most][1]
    for _, entry in ipairs(redis.call('XRANGE', LOG, '(' .. last, last:match('%d+'))) do
      entries[#entries + 1] = entry
    end
  end
  local frames = {}
  for _, entry in ipairs(entries) do
    local at, page = entry[1]:match('(%d+)-(%d+)')
    if page == '0' then frames[#frames + 1] = { tonumber(at), {} } end
    table.insert(frames[#frames][2], entry[2][2])
  end
  for _, frame in ipairs(frames) do frame[2] = table.concat(frame[2]) end
  return frames
end

-- What a reader at `position` lacks: {now, head, frames}, with false for frames if it must load the snapshot.
local function tail(meta, position)
  if position == meta.head then return { now, meta.head, {} } end
  return { now, meta.head, continues(meta, position) and frames_after(position, TAIL_PAGES) }
end
