-- Takes escrows from offer to payment, a block at a time, so that no step overtakes the one before.

local BLOCK = 500
local steps = {
  {"accept", params.sellers}, {"fund", params.buyers}, {"start", params.sellers},
  {"deliver", params.sellers}, {"approve", params.buyers},
}
local sent = -2 -- wrk asks for one request that it only checks.

function request()
  sent = sent + 1
  local n = math.max(sent, 0)
  local turn = math.floor(n / BLOCK)
  local action, parties = unpack(steps[turn % #steps + 1])
  local index = (math.floor(turn / #steps) * BLOCK + n % BLOCK) % #params.escrows
  local body = '{"onBehalfOf":"' .. parties[index % #parties + 1] .. '"}'
  return post_head("/api/v1/escrows/" .. params.escrows[index + 1] .. "/" .. action)
    .. "Idempotency-Key: " .. next_key() .. "\r\nContent-Length: " .. #body .. "\r\n\r\n" .. body
end
