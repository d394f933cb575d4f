import asyncio
import json
import traceback

import msgspec
import pytest
from msgspec.structs import replace

from counterfoil.features.chains.domain import IncomingTransfer
from counterfoil.features.chains.infra.adapter import ChainUnavailableError
from counterfoil.features.chains.infra.rate_limits import RateLimitedError
from counterfoil.features.chains.settings import Chain
from counterfoil.features.custody.infra.explorers import confirm_deposit
from tests.support.publisher import Publisher

KEY = "s3cret-key"
TOKEN, FROM, TO, OTHER = (f"0x{pair * 20}" for pair in ("aA", "bB", "cC", "dD"))
ARRIVAL = IncomingTransfer("tx1", 0, 7, TOKEN, FROM, TO, "250")
TRANSFER = "0xddf252ad1be2c89b69c2b068fc378daa952ba7f163c4a11628f55a4df523b3ef"


def build_etherscan_response(ok=True):
    topics = [TRANSFER, "0x" + "0" * 24 + "b" * 40, "0x" + "0" * 24 + "c" * 40]
    log = {"address": TOKEN.lower(), "topics": topics, "data": f"0x{250:064x}"}
    return {"jsonrpc": "2.0", "result": {"status": "0x1" if ok else "0x0", "logs": [log]}}


def build_tronscan_response(result="SUCCESS", confirmed=True, kind="Transfer"):
    transfer = {"type": kind, "contract_address": TOKEN, "from_address": FROM, "to_address": TO}
    transfers = [transfer | {"amount_str": "250"}]
    return {"contractRet": result, "confirmed": confirmed, "trc20TransferInfo": transfers}


def build_solscan_response(after="260"):
    change = {"token_address": TOKEN, "owner": TO, "pre_balance": 10, "post_balance": after}
    return {"success": True, "data": {"token_bal_change": [change]}}


@pytest.fixture(scope="module")
def explorer():
    with Publisher() as publisher, pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        yield publisher


def confirm_with_response(explorer, name, response, arrival=ARRIVAL, status=200, **config):
    explorer.publish(json.dumps(response).encode(), status)
    tokens = [{"symbol": "USDC", "contract": TOKEN, "decimals": 6}]
    base_config = {"name": name, "rpc": [explorer.url], "tokens": tokens}
    base_config |= {"explorer_api": explorer.url, "explorer_key": KEY}
    return asyncio.run(confirm_deposit(msgspec.convert(base_config | config, Chain), arrival))


@pytest.mark.parametrize(
    ("name", "response", "expected_path", "header"),
    [
        (
            "bsc",
            build_etherscan_response(),
            "/v2/api?chainid=56&module=proxy&action=eth_getTransactionReceipt"
            f"&txhash=tx1&apikey={KEY}",
            None,
        ),
        ("tron", build_tronscan_response(), "/api/transaction-info?hash=tx1", "TRON-PRO-API-KEY"),
        ("solana", build_solscan_response(), "/v2.0/transaction/detail?tx=tx1", "token"),
    ],
    ids=["etherscan", "tronscan", "solscan"],
)
def test_only_the_same_token_receiver_and_amount_are_confirmed(
    explorer, name, response, expected_path, header
):
    assert confirm_with_response(explorer, name, response)
    assert explorer.path == f"/file{expected_path}"
    assert header is None or explorer.headers[header] == KEY
    for change in ({"contract": OTHER}, {"receiver": OTHER}, {"amount": "251"}):
        assert not confirm_with_response(explorer, name, response, replace(ARRIVAL, **change))


@pytest.mark.parametrize(
    ("name", "response"),
    [
        ("ethereum", build_etherscan_response(ok=False)),
        ("ethereum", {"jsonrpc": "2.0", "result": None}),
        ("tron", build_tronscan_response(result="OUT_OF_ENERGY")),
        ("tron", build_tronscan_response(confirmed=False)),
        ("tron", build_tronscan_response(kind="Approval")),
        ("tron", {}),
        ("solana", build_solscan_response(after="10")),
    ],
)
def test_failed_or_unknown_transaction_is_not_confirmed(explorer, name, response):
    assert not confirm_with_response(explorer, name, response)


@pytest.mark.parametrize("name", ["ethereum", "tron", "solana"])
@pytest.mark.parametrize("status", [200, 401])
def test_explorer_error_omits_api_key(explorer, caplog, name, status):
    caplog.set_level("DEBUG")
    with pytest.raises(ChainUnavailableError) as raised:
        confirm_with_response(
            explorer, name, {"status": "0", "result": f"Invalid API Key {KEY}"}, status=status
        )
    assert KEY not in "".join(traceback.format_exception(raised.value)) + caplog.text


@pytest.mark.parametrize(
    ("name", "status", "response"),
    [
        ("bsc", 200, {"status": "0", "message": "NOTOK", "result": "Max rate limit reached"}),
        ("tron", 403, {"Error": "request rate exceeded"}),
        ("tron", 200, {"Error": "request rate exceeded"}),
        ("solana", 429, {"success": False, "errors": {"code": 429}}),
    ],
)
def test_rate_limit_response_is_recognised(explorer, name, status, response):
    with pytest.raises(RateLimitedError):
        confirm_with_response(explorer, name, response, status=status)


def test_no_request_is_sent_without_configured_explorer(explorer):
    request_count = explorer.asked
    assert confirm_with_response(explorer, "tron", {}, explorer_api=None)
    assert explorer.asked == request_count
