-- Four-leg orders, as a template or as the entries that it computes, singly or in atomic batches.

local is_batch, wallets = params.batch_size > 1, params.wallets
local head = post_head("/api/v1/ledger/transactions" .. (is_batch and "/batch" or ""))

local function format_order()
  local buyer = random(#wallets)
  local seller = (buyer + random(#wallets - 1) - 1) % #wallets + 1
  if params.form == "template" then
    return format(params.fields, buyer - 1, seller - 1)
  end
  return format(params.fields, wallets[buyer], wallets[seller])
end

function request()
  local body, key_header = nil, ""
  if is_batch then
    local transactions = {}
    for i = 1, params.batch_size do
      transactions[i] = '{"idempotencyKey":"' .. next_key() .. '",' .. format_order() .. "}"
    end
    body = '{"atomic":true,"transactions":[' .. table.concat(transactions, ",") .. "]}"
  else
    body, key_header = "{" .. format_order() .. "}", "Idempotency-Key: " .. next_key() .. "\r\n"
  end
  return head .. key_header .. "Content-Length: " .. #body .. "\r\n\r\n" .. body
end

if is_batch then
  response = count_items
end
