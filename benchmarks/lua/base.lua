-- Placed before each script by wrk.py, which also defines the table `params`.

local random, format = math.random, string.format
math.randomseed(params.seed)

local sent = 0

-- Unique by its run and counter. It starts at random so that it scatters in an index as a UUID does.
local function next_key()
  sent = sent + 1
  return format("%08x-%s-%010x", random(0, 0x7fffffff), params.run, sent)
end

local function distinct_pair(wallets)
  local a = random(#wallets)
  return wallets[a], wallets[(a + random(#wallets - 1) - 1) % #wallets + 1]
end

-- The start of a request, built once: wrk.format would rebuild it from a table every time.
local function post_head(path, authorization)
  return format(
    "POST %s HTTP/1.1\r\nHost: %s:%s\r\nAuthorization: %s\r\nContent-Type: application/json\r\n",
    path, wrk.host, wrk.port, authorization or params.authorization)
end

items = 0

-- A `response` function for batches. Only an item that succeeded has a position.
local function count_items(status, _, body)
  if status ~= 200 then return end
  local _, at = body:find('"position"', 1, true)
  while at do
    items = items + 1
    _, at = body:find('"position"', at, true)
  end
end

local worker

function setup(thread)
  worker = thread
end

function done(summary, latency)
  -- Reading the histogram is slow, so it waits until the caller has stopped its clock.
  io.write("stopped\n")
  io.flush()
  io.read()

  local errors, histogram = summary.errors, {}
  if params.untimed then -- With latencies of seconds, reading them all would take minutes.
    histogram[1] = format("[0,%d]", summary.requests)
  else
    for i = 1, #latency do
      histogram[i] = format("[%d,%d]", latency(i))
    end
  end
  io.write(format(
    '{"duration_us":%d,"answers":%d,"refused":%d,"late":%d,"broken":%d,"items":%d,"histogram":[%s]}\n',
    summary.duration, summary.requests, errors.status, errors.timeout,
    errors.connect + errors.read + errors.write, worker:get("items") or 0,
    table.concat(histogram, ",")))
end
