"""Cross-checks a deposit with Etherscan, Tronscan or Solscan."""

import re
from typing import Any

import msgspec

from counterfoil.features.chains import (
    Chain,
    ChainUnavailableError,
    Family,
    IncomingTransfer,
    RateLimitedError,
)
from counterfoil.infra.download import HttpStatusError, RequestFailedError, download

TIMEOUT_S = 10.0

_RATE_LIMIT_MESSAGE = re.compile("limit reached|too many|rate exceeded", re.I)
_TRANSFER_TOPIC = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"


async def confirm_deposit(chain: Chain, arrival: IncomingTransfer) -> bool:
    """Return whether the explorer shows `arrival`. False may mean only that it lags.

    Raises `RateLimitedError` for a rate limit, and `ChainUnavailableError` for any other failure.
    """
    if chain.explorer_api is None:
        return True
    checks_by_family = {
        Family.EVM: _check_etherscan,
        Family.TRON: _check_tronscan,
        Family.SOLANA: _check_solscan,
    }
    try:
        return await checks_by_family[chain.network.family](chain, arrival)
    except HttpStatusError as error:
        cause = str(error)
        # Tronscan may report a rate limit with 403.
        if error.status in (403, 429) or error.retry_after_s:
            message = f"the explorer of {chain.name} limits requests: {cause}"
            raise RateLimitedError(message, error.retry_after_s) from None
    except RequestFailedError as error:
        cause = str(error)
    except ValueError, LookupError, TypeError, AttributeError:
        cause = "it refused the key or the request, or its answer is in another format"
    raise ChainUnavailableError(f"the explorer of {chain.name} cannot check a deposit: {cause}")


async def _check_etherscan(chain: Chain, arrival: IncomingTransfer) -> bool:
    """Return whether Etherscan shows `arrival` in a successful transaction."""
    query = {
        "chainid": str(chain.chain_id),
        "module": "proxy",
        "action": "eth_getTransactionReceipt",
        "txhash": arrival.transaction,
        "apikey": chain.explorer_key or "",
    }
    receipt = (await _fetch_json(chain, "/v2/api", query))["result"]  # Or an error message.
    _check_rate_limit(chain, receipt)
    if receipt is None or receipt["status"] != "0x1":
        return False
    parties = (f"0x{party[2:].lower():0>64}" for party in (arrival.sender, arrival.receiver))
    topics = [_TRANSFER_TOPIC, *parties]
    return any(
        log["address"].lower() == arrival.contract.lower()
        and log["topics"] == topics
        and int(log["data"], 16) == int(arrival.amount)
        for log in receipt["logs"]
    )


async def _check_tronscan(chain: Chain, arrival: IncomingTransfer) -> bool:
    """Return whether Tronscan shows `arrival` in a successful, confirmed transaction."""
    query = {"hash": arrival.transaction}
    response = await _fetch_json(chain, "/api/transaction-info", query, "TRON-PRO-API-KEY")
    if not response:
        return False
    _check_rate_limit(chain, response.get("Error"))
    if response["contractRet"] != "SUCCESS" or not response["confirmed"] or response.get("revert"):
        return False
    return any(
        transfer["type"] == "Transfer"  # Approvals are listed here too.
        and transfer["contract_address"] == arrival.contract
        and (transfer["from_address"], transfer["to_address"]) == (arrival.sender, arrival.receiver)
        and int(transfer["amount_str"]) == int(arrival.amount)
        for transfer in response.get("trc20TransferInfo", ())
    )


async def _check_solscan(chain: Chain, arrival: IncomingTransfer) -> bool:
    """Compare net balance changes, which sum a transaction's transfers and are 0 if it failed."""
    response = await _fetch_json(
        chain, "/v2.0/transaction/detail", {"tx": arrival.transaction}, "token"
    )
    if not response["success"]:
        raise ValueError("success is false")
    received_minor = sum(
        int(change["post_balance"]) - int(change["pre_balance"])
        for change in (response["data"] or {}).get("token_bal_change", ())
        if (change["token_address"], change.get("owner")) == (arrival.contract, arrival.receiver)
    )
    return received_minor >= int(arrival.amount)


def _check_rate_limit(chain: Chain, message: object) -> None:
    """Etherscan and Tronscan may report a rate limit in a response with HTTP 200."""
    if isinstance(message, str) and _RATE_LIMIT_MESSAGE.search(message):
        raise RateLimitedError(f"the explorer of {chain.name} limits requests")


async def _fetch_json(chain: Chain, path: str, query: dict[str, str], key_header: str = "") -> Any:
    assert chain.explorer_api
    headers = {key_header: chain.explorer_key} if key_header and chain.explorer_key else {}
    url = chain.explorer_api.rstrip("/") + path
    return msgspec.json.decode(await download(url, TIMEOUT_S, query, headers))
