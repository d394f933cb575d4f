"""Contract tests of the adapter behaviour that the listener and sender need, for every family."""

from contextlib import suppress
from importlib import import_module
from secrets import token_bytes

import pytest
from msgspec.structs import replace

from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.chains.infra.adapter import ChainUnavailableError, Status
from tests.features.chains.driver import WatchedAddresses, open_driver
from tests.support.harness import find_free_port

FAMILIES = ["evm", "solana", "tron"]


@pytest.fixture(scope="module", params=FAMILIES)
def chain(request):
    with import_module(f"tests.features.chains.{request.param}").running() as running:
        yield running


@pytest.fixture(scope="module")
def adapter(chain):
    with open_driver(chain) as driver:
        yield driver


@pytest.fixture
def usdc(chain):
    return chain.tokens["USDC"]


def test_each_secret_has_its_own_valid_address(adapter):
    secret = token_bytes(32)
    address = adapter.derive_address(secret)
    assert adapter.normalize_address(address) == address == adapter.derive_address(secret)
    assert adapter.derive_address(token_bytes(32)) != address


def test_invalid_or_token_contract_address_is_rejected(chain, adapter, usdc):
    valid_address = chain.new_address()
    for invalid_address in (
        "",
        "alice",
        "é" * len(valid_address),
        valid_address[:20],
        valid_address * 2,
        valid_address + "\0",
        usdc,
    ):
        with pytest.raises(InvalidInputError):
            adapter.normalize_address(invalid_address)


def test_decimals_come_from_the_contract(chain, adapter):
    for token in chain.config["tokens"]:
        assert adapter.fetch_decimals(token["contract"]) == token["decimals"]


def test_a_deposit_is_seen_and_then_becomes_final(chain, adapter, usdc):
    receiver, start = chain.new_address(), adapter.fetch_heads().latest
    transaction = chain.pay(usdc, [(receiver, 1_500_000)])
    [arrival] = adapter.list_arrivals_since(start, receiver)
    assert (arrival.transaction, arrival.contract, arrival.receiver) == (
        transaction,
        usdc,
        receiver,
    )
    assert arrival.amount == "1500000"
    assert adapter.normalize_address(arrival.sender) == arrival.sender != receiver
    assert adapter.fetch_heads().final < arrival.block
    assert adapter.fetch_balances([receiver], usdc) == {receiver: 0}
    assert adapter.fetch_balances([receiver], usdc, final=False) == {receiver: 1_500_000}
    chain.finalise()
    assert adapter.fetch_heads().final >= arrival.block
    assert adapter.fetch_balances([receiver], usdc) == {receiver: 1_500_000}
    assert adapter.fetch_arrivals(arrival.block, arrival.block, WatchedAddresses([receiver])) == [
        arrival
    ]
    assert adapter.list_arrivals_since(arrival.block, receiver) == []


def test_transfer_ordinals_do_not_depend_on_watched_addresses(chain, adapter, usdc):
    one, other, start = chain.new_address(), chain.new_address(), adapter.fetch_heads().latest
    chain.pay(usdc, [(other, 1), (one, 7), (one, 7)])
    arrivals = adapter.list_arrivals_since(start, one, other)
    assert [(arrival.receiver, arrival.amount) for arrival in arrivals] == [
        (other, "1"),
        *[(one, "7")] * 2,
    ]
    assert len({arrival.ordinal for arrival in arrivals}) == 3
    assert adapter.list_arrivals_since(start, one) == arrivals[1:]


def test_only_successful_transfers_of_listed_tokens_arrive(chain, adapter, usdc):
    receiver, start = chain.new_address(), adapter.fetch_heads().latest
    chain.pay(chain.unlisted, [(receiver, 5)])
    chain.pay_and_fail(usdc, receiver, 6)
    chain.pay(usdc, [(receiver, 0), (chain.new_address(), 7), (receiver, 8)])
    assert [arrival.amount for arrival in adapter.list_arrivals_since(start, receiver)] == ["8"]


def test_range_beyond_head_raises(chain, adapter):
    latest = adapter.fetch_heads().latest
    with pytest.raises(ChainUnavailableError):
        adapter.fetch_arrivals(latest, latest + 5, WatchedAddresses([chain.new_address()]))


def test_a_final_block_keeps_its_hash(chain, adapter, usdc):
    chain.finalise()
    final = adapter.fetch_heads().final
    before = adapter.fetch_block_hash(final)
    chain.pay(usdc, [(chain.new_address(), 1)])
    chain.finalise()
    assert (
        adapter.fetch_block_hash(final)
        == before
        != adapter.fetch_block_hash(adapter.fetch_heads().final)
    )


def test_rebroadcast_payment_executes_once(chain, adapter, usdc):
    payment = adapter.create_payment(usdc, 400)
    coin_balance = chain.balance(payment.sender, None)
    most_fee_minor = adapter.prepare(payment, []).most_fee_minor
    signed = adapter.sign_payment(payment)
    assert adapter.fetch_outcome(payment, [signed]).status is Status.UNSEEN
    adapter.broadcast(signed)
    adapter.broadcast(signed)
    assert adapter.fetch_outcome(payment, [signed]).status is Status.MINED
    chain.finalise()
    adapter.broadcast(signed)
    outcome = adapter.fetch_outcome(payment, [signed])
    assert (outcome.status, outcome.transaction) == (Status.SUCCEEDED, signed.transaction)
    assert outcome.fee_minor == coin_balance - chain.balance(payment.sender, None) <= most_fee_minor
    parties = [payment.sender, payment.receiver]
    assert adapter.fetch_balances(parties, usdc) == dict(zip(parties, (600, 400), strict=True))


def test_native_coin_payment_succeeds(chain, adapter):
    payment = adapter.create_payment(None, 5_000_000)
    coin_balance = chain.balance(payment.sender, None)
    outcome = adapter.settle_payment(payment)
    assert outcome.status is Status.SUCCEEDED
    assert adapter.fetch_balances([payment.sender, payment.receiver], None) == {
        payment.sender: coin_balance - 5_000_000 - outcome.fee_minor,
        payment.receiver: 5_000_000,
    }


def test_equal_payments_have_distinct_transaction_ids(adapter, usdc):
    payment = adapter.create_payment(usdc, 1)
    duplicate = replace(payment, label="another")
    assert adapter.sign_payment(payment).transaction != adapter.sign_payment(duplicate).transaction


def test_payment_with_insufficient_tokens_fails_and_pays_fee(chain, adapter, usdc):
    first = adapter.create_payment(usdc, 600)
    assert adapter.settle_payment(first).status is Status.SUCCEEDED
    coin_balance = chain.balance(first.sender, None)
    outcome = adapter.settle_payment(replace(first, label="again"))
    assert outcome.status is Status.FAILED
    assert outcome.fee_minor == coin_balance - chain.balance(first.sender, None)
    assert chain.balance(first.receiver, usdc) == 600


def test_dead_transaction_never_executes(chain, adapter, usdc):
    payment = adapter.create_payment(usdc, 400)
    signed = adapter.sign_payment(payment)
    chain.finalise()
    assert adapter.fetch_outcome(payment, [signed]).status is Status.UNSEEN
    chain.expire()
    assert adapter.fetch_outcome(payment, [signed]).status is Status.DEAD
    with suppress(ChainUnavailableError):
        adapter.broadcast(signed)
    chain.finalise()
    assert chain.balance(payment.receiver, usdc) == 0


def test_executed_transaction_is_never_reported_dead(chain, adapter, usdc):
    payment = adapter.create_payment(usdc, 400)
    signed = adapter.sign_payment(payment)
    adapter.broadcast(signed)
    chain.expire()
    assert adapter.fetch_outcome(payment, [signed]).status is Status.SUCCEEDED


def test_an_endpoint_of_another_chain_is_never_used(chain):
    with (
        open_driver(chain, chain_id=999) as adapter,
        pytest.raises(ChainUnavailableError, match="not 999"),
    ):
        adapter.fetch_heads()


def test_unreachable_endpoint_is_skipped_and_its_url_is_not_logged(chain, adapter, caplog):
    caplog.set_level("INFO")
    unreachable_url = f"http://127.0.0.1:{find_free_port()}/secret-key"
    with open_driver(chain, rpc=[unreachable_url, *chain.config["rpc"]]) as other:
        assert other.fetch_heads() == adapter.fetch_heads()
    with (
        open_driver(chain, rpc=[unreachable_url]) as other,
        pytest.raises(ChainUnavailableError) as raised,
    ):
        other.fetch_heads()
    assert "endpoint 1" in str(raised.value)
    assert "127.0.0.1" not in f"{raised.value} {caplog.text}"
