-- Atomic batches of two-entry transactions, as pgledger's batches are atomic.

local head = post_head("/api/v1/ledger/transactions/batch")
local debit = format('","type":"DEBIT","amount":"%s"},{"walletId":"', params.amount)
local credit = format('","type":"CREDIT","amount":"%s"}]}', params.amount)
local transactions = {}

function request()
  for i = 1, params.batch_size do
    local sender, receiver = distinct_pair(params.wallets)
    transactions[i] = '{"idempotencyKey":"' .. next_key() .. '","entries":[{"walletId":"'
      .. sender .. debit .. receiver .. credit
  end
  local body = '{"atomic":true,"transactions":[' .. table.concat(transactions, ",") .. "]}"
  return head .. "Content-Length: " .. #body .. "\r\n\r\n" .. body
end

response = count_items
