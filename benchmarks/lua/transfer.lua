-- One transfer a request. With no response(), wrk counts statuses without entering Lua.

local head = post_head("/api/v1/transactions/transfer")
local tail = format('","amount":"%s","currency":"%s"}', params.amount, params.currency)

function request()
  local sender, receiver = distinct_pair(params.wallets)
  local body = '{"senderWalletId":"' .. sender .. '","receiverWalletId":"' .. receiver .. tail
  return head .. "Idempotency-Key: " .. next_key()
    .. "\r\nContent-Length: " .. #body .. "\r\n\r\n" .. body
end
