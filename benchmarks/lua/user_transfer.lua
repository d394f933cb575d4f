-- One transfer a request, each from a user's main wallet with that user's token.

local tail = format('","amount":"%s","currency":"%s"}', params.amount, params.currency)
local heads = {}
for n, wallet in ipairs(params.wallets) do
  heads[wallet] = post_head("/api/v1/transactions/transfer", "Bearer " .. params.tokens[n])
end

function request()
  local sender, receiver = distinct_pair(params.wallets)
  local body = '{"receiverWalletId":"' .. receiver .. tail
  return heads[sender] .. "Idempotency-Key: " .. next_key()
    .. "\r\nContent-Length: " .. #body .. "\r\n\r\n" .. body
end
