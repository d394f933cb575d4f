import asyncio
import time

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.chains.infra.adapter import (
    ChainUnavailableError,
    RangeTooWideError,
    Status,
)
from counterfoil.features.chains.infra.evm.blocks import TRANSFER, Log, extract_arrivals
from counterfoil.features.chains.settings import Chain
from tests.features.chains import evm
from tests.features.chains.driver import WatchedAddresses, open_driver
from tests.features.chains.proxy import API_KEY, run_proxy
from tests.support.harness import wait_until


@pytest.fixture(scope="module")
def chain():
    with evm.running() as running:
        running.node.mine(70)  # So that anvil has finalized a block.
        yield running


@pytest.fixture
def adapter(chain):
    with open_driver(chain) as driver:
        yield driver
    chain.proxy.reset()


@pytest.fixture
def adapter_and_proxy(chain):
    """Yield an adapter with two endpoints, and the proxy of the first."""
    with (
        run_proxy(chain.node.url) as first,
        open_driver(chain, rpc=[first.url, chain.proxy.url]) as driver,
    ):
        yield driver, first
    chain.proxy.reset()


@pytest.fixture
def usdc(chain):
    return chain.tokens["USDC"]


def test_mixed_case_address_must_match_checksum(chain, adapter):
    valid_address = chain.outsider
    assert (
        adapter.normalize_address(valid_address.lower())
        == adapter.normalize_address("0x" + valid_address[2:].upper())
        == valid_address
    )
    with pytest.raises(InvalidInputError, match="checksum"):
        adapter.normalize_address("0x" + valid_address[2:].swapcase())
    for burn_suffix in ("0", "1", "dead"):
        with pytest.raises(InvalidInputError, match="zero address"):
            adapter.normalize_address("0x" + burn_suffix.zfill(40))


def test_remined_transfer_keeps_its_ordinal(chain, adapter, usdc):
    other = adapter.sign_payment(adapter.create_payment(usdc, 1))
    receiver, start = chain.new_address(), adapter.fetch_heads().latest
    transaction = chain.pay(usdc, [(receiver, 5), (receiver, 5)])
    before, old_hash = (
        adapter.list_arrivals_since(start, receiver),
        adapter.fetch_block_hash(start + 1),
    )
    [raw] = chain.reorg(1)
    assert adapter.list_arrivals_since(start, receiver) == []
    assert adapter.fetch_block_hash(start + 1) != old_hash
    with chain.congested():
        adapter.broadcast(other)
        chain.node.rpc("eth_sendRawTransaction", raw)
    assert chain.node.rpc("eth_getTransactionReceipt", transaction)["logs"][0]["logIndex"] == "0x1"
    assert [arrival.ordinal for arrival in adapter.list_arrivals_since(start, receiver)] == [
        original.ordinal for original in before
    ]


@given(st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 2**256 - 1), st.booleans())))
def test_ordinals_do_not_depend_on_log_order_or_listed_tokens(transfers):
    a, b = "0x" + "a" * 40, "0x" + "b" * 40
    logs = [
        {
            "address": "0x" + token * 40,
            "topics": [TRANSFER, f"0x{1:064x}", f"0x{2:064x}"],
            "data": f"0x{amount:064x}",
            "blockNumber": "0x1",
            "logIndex": hex(index),
            "transactionHash": "0x1",
            "transactionIndex": "0x0",
            "blockHash": "0x1",
            "removed": removed,
        }
        for index, (token, amount, removed) in enumerate(transfers)
    ]

    def decode_logs(raw_logs, contracts):
        parsed_logs = msgspec.convert(raw_logs, list[Log])
        return asyncio.run(
            extract_arrivals(parsed_logs, contracts, WatchedAddresses([f"0x{2:040x}"]))
        )

    arrivals = decode_logs(logs, {a, b})
    assert [int(arrival.amount) for arrival in arrivals] == [
        n for _, n, is_removed in transfers if n and not is_removed
    ]
    assert len({arrival.ordinal for arrival in arrivals}) == len(arrivals)
    assert decode_logs(logs[::-1] + logs, {a}) == [
        arrival for arrival in arrivals if arrival.contract.lower() == a
    ]


def test_a_contract_may_be_configured_in_lower_case(chain, usdc):
    with open_driver(
        chain, tokens=[{"symbol": "USDC", "contract": usdc.lower(), "decimals": 6}]
    ) as driver:
        start, payment = driver.fetch_heads().latest, driver.create_payment(usdc.lower(), 4)
        assert driver.settle_payment(payment).status is Status.SUCCEEDED
        assert [
            arrival.contract for arrival in driver.list_arrivals_since(start, payment.receiver)
        ] == [usdc.lower()]


def test_calls_do_not_grow_with_the_watched_addresses(chain, adapter, usdc):
    receivers, start = [chain.new_address() for _ in range(50)], adapter.fetch_heads().latest
    chain.pay(usdc, [(address, 1) for address in receivers])
    large_watch_set = WatchedAddresses([*receivers, *(f"0x{n:040x}" for n in range(100_000))])
    with open_driver(chain, poll_seconds=60) as slow_polling_driver:
        slow_polling_driver.fetch_heads()
        for watched, count in ((WatchedAddresses(receivers[:1]), 1), (large_watch_set, 50)):
            chain.proxy.reset()
            assert len(slow_polling_driver.fetch_arrivals(start + 1, start + 1, watched)) == count
            assert chain.proxy.calls == {"eth_getLogs": 1, "eth_getBlockByNumber": 2}


def test_rejected_range_is_too_wide_and_rejected_block_is_read_from_receipts(chain, adapter, usdc):
    receiver, start = chain.new_address(), adapter.fetch_heads().latest
    chain.pay(usdc, [(receiver, 3)])
    chain.proxy.max_range = 2
    with pytest.raises(RangeTooWideError):
        adapter.list_arrivals_since(start - 2, receiver)
    [arrival] = adapter.list_arrivals_since(start - 1, receiver)
    chain.proxy.refuse["eth_getLogs"] = "too many results"
    assert adapter.list_arrivals_since(start, receiver) == [arrival]
    chain.proxy.refuse["eth_getLogs"] = f"rate limit for {API_KEY} at {chain.proxy.url}"
    with pytest.raises(ChainUnavailableError, match=r"rate limit for \.\.\. at \.\.\. ") as raised:
        adapter.list_arrivals_since(start - 2, receiver)
    assert not isinstance(raised.value, RangeTooWideError)


@pytest.mark.parametrize("lag", [1, 20])
def test_a_lagging_endpoint_hides_no_deposit(chain, adapter_and_proxy, usdc, lag):
    adapter, first = adapter_and_proxy
    receiver, first.lag = chain.new_address(), lag
    chain.pay(usdc, [(receiver, 3)])
    block = chain.node.eth.block_number
    assert len(adapter.fetch_arrivals(block, block, WatchedAddresses([receiver]))) == 1


def test_a_lagging_endpoint_is_not_trusted_when_the_other_goes_down(chain, adapter_and_proxy):
    adapter, first = adapter_and_proxy
    first.lag = 20
    assert adapter.fetch_heads().latest == chain.node.eth.block_number
    chain.proxy.down = True
    for _ in range(2):
        with pytest.raises(ChainUnavailableError, match="endpoint 1: it lags"):
            adapter.fetch_heads()
        time.sleep(0.06)


@pytest.mark.parametrize("number", [hex(10**12), "soon", None])
def test_invalid_height_does_not_exclude_other_endpoints(chain, adapter_and_proxy, number):
    adapter, first = adapter_and_proxy
    first.rewrite["eth_getBlockByNumber"] = lambda block: block | {"number": number}
    assert adapter.fetch_heads().latest == chain.node.eth.block_number


def test_implausible_height_is_discarded_even_if_received_first(chain, adapter_and_proxy):
    adapter, first = adapter_and_proxy
    first.rewrite["eth_getBlockByNumber"] = lambda block: block | {"number": hex(10**12)}
    chain.proxy.down = True
    adapter.fetch_heads()
    chain.proxy.down = False
    wait_until(lambda: adapter.fetch_heads().latest == chain.node.eth.block_number, timeout_s=10)


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"chain_id": "1"}, "chain_id must be a number"),
        ({"max_fee": "0"}, "max_fee"),
        ({"tokens": [{"symbol": "USDC", "contract": "0x12", "decimals": 6}]}, "contract of USDC"),
    ],
)
def test_invalid_setting_error_names_cause(chain, overrides, expected_message):
    with pytest.raises(msgspec.ValidationError, match=expected_message):
        msgspec.convert(chain.config | overrides, Chain)


@pytest.mark.parametrize("name", ["ethereum", "bsc", "polygon"])
def test_finalized_tag_is_the_default_and_long_extra_data_is_accepted(chain, adapter, name):
    chain.proxy.rewrite["eth_getBlockByNumber"] = lambda b: b | {"extraData": "0x" + "ab" * 97}
    with open_driver(chain, name=name, confirmations=None) as driver:
        assert 0 < driver.fetch_heads().final == chain.node.eth.get_block("finalized")["number"]


@pytest.fixture
def fetch_amounts(chain, adapter, usdc):
    """Mine deposits of 1, 2 and 3, each before an empty block. Return a function to read them."""
    receiver, start = chain.new_address(), adapter.fetch_heads().latest
    for amount in (1, 2, 3):
        chain.pay(usdc, [(receiver, amount)])
        chain.node.mine()
    return lambda: [int(arrival.amount) for arrival in adapter.list_arrivals_since(start, receiver)]


@pytest.mark.parametrize("lag", [2, 6], ids=["partial", "empty"])
def test_lagging_backend_behind_a_load_balancer_hides_no_deposit(chain, fetch_amounts, lag):
    chain.proxy.lag, chain.proxy.lagging_methods = lag, {"eth_getLogs"}
    assert fetch_amounts() == [1, 2, 3]
    chain.proxy.lagging_methods.add("eth_getBlockReceipts")
    with pytest.raises(ChainUnavailableError, match="does not have the receipts"):
        fetch_amounts()


@pytest.mark.parametrize("missing_index", range(3))
def test_block_missing_from_range_logs_is_fetched_by_hash(chain, fetch_amounts, missing_index):
    def drop_log(logs):
        return logs[:missing_index] + logs[missing_index + 1 :] if len(logs) == 3 else logs

    chain.proxy.rewrite["eth_getLogs"] = drop_log
    assert fetch_amounts() == [1, 2, 3]
    assert chain.proxy.calls["eth_getLogs"] == 2  # The empty blocks are excluded by their blooms.


def test_empty_logs_that_contradict_the_bloom_are_rejected(chain, fetch_amounts):
    chain.proxy.rewrite["eth_getLogs"] = lambda _: []
    with pytest.raises(ChainUnavailableError, match="whose bloom has some"):
        fetch_amounts()


def test_logs_from_another_fork_are_rejected(chain, fetch_amounts):
    fork = {"blockHash": "0x" + "ab" * 32}
    chain.proxy.rewrite["eth_getLogs"] = lambda logs: [*logs[:-1], logs[-1] | fork]
    with pytest.raises(ChainUnavailableError, match="different forks"):
        fetch_amounts()


@pytest.mark.parametrize("retry_after", ["120", "Fri, 01 Jan 2100 00:00:00 GMT"])
def test_rate_limited_endpoint_gets_no_request_before_retry_after(chain, adapter, retry_after):
    chain.proxy.reset()
    chain.proxy.rate_limited_count, chain.proxy.retry_after = 1, retry_after
    for _ in range(3):
        with pytest.raises(ChainUnavailableError, match="rate limit"):
            adapter.fetch_heads()
    assert chain.proxy.request_count == 1


def test_short_rate_limit_is_retried_within_the_operation(chain, adapter):
    chain.proxy.rate_limited_count, chain.proxy.retry_after = 1, "0"
    assert adapter.fetch_heads().latest == chain.node.eth.block_number


def test_offchain_lookup_is_not_followed(chain, adapter, usdc):
    types = ["address", "string[]", "bytes", "bytes4", "bytes"]
    lookup = evm.encode_calldata(
        "OffchainLookup", types, usdc, [chain.proxy.url], b"", b"1234", b""
    )
    # Code that reverts with the bytes that follow its own 14.
    size = f"{len(lookup) // 2 - 1:04x}"
    contract = chain.new_address()
    chain.node.rpc("anvil_setCode", contract, f"0x61{size}600e5f3961{size}5ffd0000{lookup[2:]}")
    with pytest.raises(ChainUnavailableError, match="revert"):
        adapter.fetch_decimals(contract)


@pytest.mark.parametrize("symbol", evm.TOKENS)
def test_success_is_the_transfer_log_whatever_the_token_returns(chain, adapter, symbol):
    token = chain.tokens[symbol]
    assert (
        adapter.settle_payment(adapter.create_payment(token, 10**24, held=10**24)).status
        is Status.SUCCEEDED
    )
    assert adapter.settle_payment(adapter.create_payment(token, 2, held=1)).status is Status.FAILED


def test_higher_fee_attempt_replaces_first(chain, adapter, usdc):
    payment = adapter.create_payment(usdc, 400)
    with chain.congested():
        adapter.broadcast(first := adapter.sign_payment(payment))
        adapter.broadcast(second := adapter.sign_payment(payment, first))
    chain.finalise()
    adapter.broadcast(first)
    outcome = adapter.fetch_outcome(payment, [first, second])
    assert (outcome.status, outcome.transaction) == (Status.SUCCEEDED, second.transaction)
    assert chain.balance(payment.receiver, usdc) == 400


def test_fees_rise_to_the_cap_and_no_further(chain, usdc):
    with open_driver(chain, max_fee="0.0002") as adapter:
        payment, attempts, fees = adapter.create_payment(usdc, 400), [], []
        while unsigned := adapter.prepare(payment, attempts):
            fees.append(unsigned.most_fee_minor)
            attempts.append(adapter.sign_payment(payment, *attempts))
        assert fees[0] < fees[-1] <= 2 * 10**14 < fees[-1] * 1.13
        adapter.broadcast(attempts[0])
        chain.finalise()
        assert adapter.fetch_outcome(payment, attempts).transaction == attempts[0].transaction


def test_broadcast_timeout_after_acceptance_pays_once(chain, usdc):
    with open_driver(chain, timeout_seconds=1) as adapter:
        payment = adapter.create_payment(usdc, 400)
        signed, chain.proxy.dropped_response_count = adapter.sign_payment(payment), 1
        with pytest.raises(ChainUnavailableError, match="took more than"):
            adapter.broadcast(signed)
        adapter.broadcast(signed)
        chain.finalise()
        assert adapter.fetch_outcome(payment, [signed]).status is Status.SUCCEEDED
        assert chain.balance(payment.receiver, usdc) == 400


def test_payment_dropped_by_reorg_becomes_unseen(chain, adapter, usdc):
    payment = adapter.create_payment(usdc, 400)
    with chain.congested():
        adapter.broadcast(signed := adapter.sign_payment(payment))
    chain.reorg(1)
    assert adapter.fetch_outcome(payment, [signed]).status is Status.UNSEEN


def test_missing_receipt_raises_instead_of_reporting_dead(chain, adapter, usdc):
    payment = adapter.create_payment(usdc, 400)
    adapter.broadcast(signed := adapter.sign_payment(payment))
    chain.node.mine(13)
    chain.proxy.rewrite["eth_getTransactionReceipt"] = lambda _: None
    with pytest.raises(ChainUnavailableError, match="no receipt"):
        adapter.fetch_outcome(payment, [signed])
