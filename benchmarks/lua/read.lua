-- GETs one of the given paths at random.

local requests = {}

function init()
  wrk.headers["Authorization"] = params.authorization
  for i, path in ipairs(params.paths) do
    requests[i] = wrk.format("GET", path)
  end
end

function request()
  return requests[random(#requests)]
end
