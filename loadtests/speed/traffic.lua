-- For wrk. Arguments: a path, a file with one request body a line, the share of decisions to reward, and a key.
-- "@@" in a body becomes a number that no other request has, and such a request gets its own trace header.
local path, rewarded, head, experiment
local bodies, ready, unrewarded, sent = {}, {}, {}, 0

function init(args)
  path, rewarded = args[1], tonumber(args[3])
  head = { ['Content-Type'] = 'application/json', ['X-API-Key'] = args[4] }
  for body in io.lines(args[2]) do
    bodies[#bodies + 1] = body
    ready[#bodies] = not body:find('@@') and wrk.format('POST', path, head, body)
  end
  experiment = bodies[1]:match('"experiment":"([^"]+)"')
  if rewarded == 0 then response = nil end
end

function request()
  if #unrewarded > 0 then
    local id = table.remove(unrewarded)
    local name = id:match('(.+)%.') or experiment -- the baselines' ids do not name theirs
    local body = ('{"experiment":"%s","decision_id":"%s","reward":%d}'):format(name, id, math.random(2) - 1)
    return wrk.format('POST', '/reward', head, body)
  end
  sent = sent + 1
  local line = math.random(#bodies)
  if ready[line] then return ready[line] end
  head.traceparent = ('00-%032x-%016x-01'):format(math.random(2 ^ 31), sent)
  return wrk.format('POST', path, head, (bodies[line]:gsub('@@', os.time() .. sent)))
end

function response(_, _, body)
  if math.random() < rewarded then unrewarded[#unrewarded + 1] = body:match('"decision_id":"([^"]+)"') end
end

function done(summary, latency)
  local failed = 0
  for _, count in pairs(summary.errors) do failed = failed + count end
  print(('{"requests":%d,"seconds":%f,"failed":%d,"p50_ms":%f,"p99_ms":%f}'):format(
    summary.requests, summary.duration / 1e6, failed, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3))
end
