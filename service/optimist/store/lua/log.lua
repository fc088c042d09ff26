-- Reads and appends to the log. Lua hashes every string that it makes, so long ones are copied as little as can be.
--
-- The log is a stream of frames, each named by its time. A frame is cut into pages, named `<time>-<offset>`,
-- so that one record is cheap to read.
local SMALLEST_PAGE, LARGEST_PAGE, PAGE_RECORDS = 4096, 65536, 32
local TAIL_PAGES, NO_FRAMES = 128, {}

local function next_time(meta) return math.max(now, meta.head + 1) end

-- The largest allocation of at most that many bytes. jemalloc has four sizes for each doubling.
local function allocation(bytes)
  local _, exponent = math.frexp(bytes)
  return bytes - bytes % 2 ^ (exponent - 3)
end

-- Pages just fill an allocation, so little is lost to rounding, and grow with the records, which share their cost.
local function pages_of(frame, record_size)
  if #frame + PAGE_OVERHEAD <= SMALLEST_PAGE then return { frame } end
  local pages, offset = {}, 0
  local most = record_size and math.min(PAGE_RECORDS * record_size, LARGEST_PAGE) or PAGE_WITHOUT_RECORDS
  while offset < #frame do
    local size = allocation(math.max(math.min(#frame - offset + PAGE_OVERHEAD, most), SMALLEST_PAGE)) - PAGE_OVERHEAD
    pages[#pages + 1], offset = frame:sub(offset + 1, offset + size), offset + size
  end
  return pages
end

-- Logs a frame, given its pages.
local function append(meta, at, pages)
  take_over(meta)
  local id, offset = int(at), 0
  for i = 1, #pages do
    redis.call('XADD', LOG, id .. '-' .. int(offset), 'p', pages[i])
    offset = offset + #pages[i]
  end
  redis.call('HSET', META, 'head', id, 'logged_bytes', int(meta.logged_bytes + offset))
end

local pages_read = {}

local function forget_pages()
  if next(pages_read) then pages_read = {} end
end

-- The page that holds that byte of a frame, and where in the frame it starts.
local function read_page(at, offset)
  local known = pages_read[at] or {}
  pages_read[at] = known
  for start, page in pairs(known) do
    if start <= offset and offset < start + #page then return page, start end
  end
  local entry = redis.call('XREVRANGE', LOG, int(at) .. '-' .. int(offset), int(at), 'COUNT', 1)[1]
  if not entry then return nil end
  local page, start = entry[2][2], tonumber(entry[1]:match('%d+$'))
  known[start] = page
  return offset < start + #page and page or nil, start
end

-- `size` bytes from `offset` in the frame at `at`, or nil if the log does not have them.
local function read_bytes(at, offset, size)
  local page, start = read_page(at, offset)
  if not page then return nil end
  local bytes = page:sub(offset - start + 1, offset - start + size)
  if #bytes == size then return bytes end
  local rest = read_bytes(at, offset + #bytes, size - #bytes)
  return rest and bytes .. rest
end

-- Whether the log goes on from `position`. It does not if that frame was trimmed, or lost in a failover.
local function continues(meta, position)
  if position == meta.head or position == meta.floor then return true end
  return position > meta.floor and #redis.call('XRANGE', LOG, int(position), int(position), 'COUNT', 1) > 0
end

-- The next whole frames after `position`, each as its time and then its pages: all, or about `most` pages' worth.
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
    local at, offset = entry[1]:match('(%d+)-(%d+)')
    if offset == '0' then frames[#frames + 1] = { tonumber(at) } end
    table.insert(frames[#frames], entry[2][2])
  end
  return frames
end

-- What a reader at `position` lacks: the next frames, or false if it must load the snapshot.
local function missing_frames(meta, position)
  if position == meta.head then return NO_FRAMES end
  return continues(meta, position) and frames_after(position, TAIL_PAGES)
end

-- The same as a `Tail`, or false if the experiment does not exist.
local function tail_after(position)
  local meta = read_meta('head', 'floor')
  redis.call('XLEN', LOG) -- fails if it is damaged, even for a reader that lacks nothing
  return meta and { now, meta.head, missing_frames(meta, position) } or false
end
