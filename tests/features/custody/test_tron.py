"""Tron-specific behaviour. test_adapters.py covers what all families share."""

import asyncio
from secrets import token_bytes

import msgspec
import pytest

from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.chains.domain import Payment
from counterfoil.features.chains.infra import rpc
from counterfoil.features.chains.infra.adapter import ChainUnavailableError, Status
from counterfoil.features.chains.infra.tron.adapter import connect
from counterfoil.features.chains.settings import Chain
from counterfoil.features.custody.tasks import payouts
from counterfoil.features.custody.tasks.service import Custody
from tests.features.chains.tron import FALSE, TRUE, running
from tests.features.custody.test_payouts import CustodyDriver

TRX = 10**6


class AllAddresses:
    async def filter_watched(self, addresses):
        return addresses


class Payer:
    """An adapter and a sender address that holds 100 TRX and 50 minor units of USDC."""

    def __init__(self, node, run, **config):
        self.node, self.run, self.token = node, run, node.tokens["USDC"]
        self.adapter = connect(msgspec.convert(node.config | config, Chain))
        self.secret = token_bytes(32)
        self.address, self.receiver = self.adapter.derive_address(self.secret), node.new_address()
        node.give_coin(self.address, 100 * TRX)
        node.pay(self.token, [(self.address, 50)])
        node.finalise()

    def sign(self, minor, coin=False, label="one"):
        contract = None if coin else self.token
        self.payment = Payment(self.address, self.receiver, contract, str(minor), label)
        self.unsigned = self.run(self.adapter.prepare(self.payment, []))
        self.signed = self.adapter.sign(self.unsigned, self.secret)
        return self.signed

    def send(self):
        self.run(self.adapter.broadcast(self.signed))
        self.node.finalise()
        return self.fetch_outcome()

    def fetch_outcome(self):
        return self.run(self.adapter.fetch_outcome(self.payment, [self.signed]))


@pytest.fixture
def node(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with running() as node:
        yield node


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


@pytest.fixture
def payer(node, run):
    payer = Payer(node, run)
    yield payer
    run(payer.adapter.close())


@pytest.mark.parametrize(
    ("returns", "minor", "status"),
    [
        ((TRUE, None), 50, Status.SUCCEEDED),
        (("", None), 50, Status.SUCCEEDED),
        ((FALSE, FALSE), 50, Status.SUCCEEDED),
        ((TRUE, FALSE), 51, Status.FAILED),
        ((TRUE, None), 51, Status.FAILED),
    ],
    ids=["true", "nothing", "false and paid", "false and unpaid", "reverted"],
)
def test_payment_succeeds_if_tokens_moved_regardless_of_return_value(
    node, payer, returns, minor, status
):
    node.returns[payer.token] = returns
    payer.sign(minor)
    outcome = payer.send()
    assert outcome.status is status
    assert node.balance(payer.receiver, payer.token) == (50 if status is Status.SUCCEEDED else 0)
    assert 100 * TRX - node.balance(payer.address) == outcome.fee_minor
    assert outcome.fee_minor <= payer.unsigned.most_fee_minor


def test_out_of_energy_fails_and_costs_maximum_fee(node, payer):
    payer.sign(50)
    node.energy *= 4
    outcome = payer.send()
    assert (outcome.status, outcome.fee_minor) == (Status.FAILED, payer.unsigned.most_fee_minor)


def test_activation_fee_applies_only_to_first_coin_payment(payer):
    payer.sign(1, coin=True)
    assert payer.send().fee_minor == 1_100_000 <= payer.unsigned.most_fee_minor
    payer.sign(1, coin=True, label="two")
    assert payer.send().fee_minor <= payer.unsigned.most_fee_minor < 300_000


def test_a_transaction_is_dead_only_once_a_final_block_is_past_its_expiry(node, payer):
    payer.sign(50)
    node.mine(after_ms=60_000)
    node.final += 1
    node.mine()
    assert payer.fetch_outcome().status is Status.UNSEEN
    assert payer.send().status is Status.DEAD
    assert node.balance(payer.receiver, payer.token) == 0


@pytest.mark.parametrize("fault", ["no receipts", "errors"])
def test_unavailable_receipts_raise_instead_of_reporting_absence(node, run, payer, fault):
    payer.sign(50)
    block = payer.send().block
    node.expire()
    if fault == "errors":
        node.failing_routes = {"gettransactioninfobyid", "gettransactioninfobyblocknum"}
    else:
        node.keeps_receipts = False
    with pytest.raises(ChainUnavailableError, match=r"receipts|an error"):
        payer.fetch_outcome()
    with pytest.raises(ChainUnavailableError, match=r"receipts|an error"):
        run(payer.adapter.fetch_arrivals(block, block, AllAddresses()))


@pytest.mark.parametrize("delay_blocks", [0, 19])
def test_missing_receipt_of_executed_transaction_is_resolved_from_blocks(node, payer, delay_blocks):
    signed = payer.sign(50)
    for _ in range(delay_blocks):
        node.mine()
    expected = payer.send()
    assert expected.status is Status.SUCCEEDED
    node.unindexed.add(signed.transaction)
    for index in range(70):
        node.mine(after_ms=9000 if index % 7 == 0 else 3000)
    node.finalise()
    assert payer.fetch_outcome() == expected


def test_pruned_window_is_not_proof_of_expiry(node, payer):
    payer.sign(50)
    node.first_block = payer.send().block + 1
    node.expire()
    with pytest.raises(ChainUnavailableError, match=r"lacks|not reached"):
        payer.fetch_outcome()


@pytest.mark.parametrize("trial_energy_factor", [0, 34_000])
def test_fee_limit_covers_receiver_balance_falling_to_zero(node, payer, trial_energy_factor):
    node.pay(payer.token, [(payer.receiver, 1)])
    node.energy_factor = trial_energy_factor
    payer.sign(50)
    node.energy_factor = 34_000
    node.balances[payer.token, payer.receiver] = 0
    node.balances[None, payer.address] = payer.unsigned.most_fee_minor
    outcome = payer.send()
    assert outcome.status is Status.SUCCEEDED
    assert 130_460 * 100 < outcome.fee_minor <= payer.unsigned.most_fee_minor < 15 * TRX


def test_cached_receipts_of_dropped_fork_are_not_credited(node, run, payer):
    def read_amounts():
        run(payer.adapter.fetch_heads())
        arrivals = run(payer.adapter.fetch_arrivals(number, number, AllAddresses()))
        return [arrival.amount for arrival in arrivals]

    number = len(node.blocks)
    node.pay(payer.token, [(payer.receiver, 1)])
    assert read_amounts() == ["1"]
    node.blocks.pop()
    node.pay(payer.token, [(payer.receiver, 2)])  # Same block number and timestamp.
    node.finalise()
    assert read_amounts() == ["2"]


def test_daily_call_count_at_default_poll_interval(direct, node, monkeypatch):
    del node.config["poll_seconds"]
    token = node.config["tokens"][0] | {"hot_limit": "1000"}
    custody = CustodyDriver(direct, node, tokens=[token], cold=node.new_address())
    poll_seconds, clock_s = custody.config.poll_seconds, rpc.monotonic()
    monkeypatch.setattr(rpc, "monotonic", lambda: clock_s)

    def run_polls(poll_count):
        nonlocal clock_s
        node.calls.clear()
        for _ in range(poll_count):
            clock_s += poll_seconds + 0.001
            for _ in range(int(poll_seconds // 3)):
                node.pay(custody.contract, [(node.outsider, 1)])
            node.final = max(node.final, len(node.blocks) - 20)
            while custody.run(custody.listener.credit_next_blocks()):
                pass
            custody.run(payouts.send_payouts(custody.engine.get(Custody), "tron"))

    run_polls(6)  # Reach the steady state of 19 pending blocks.
    run_polls(8)
    scale = 86_400 / (8 * poll_seconds)
    assert node.calls["gettransactioninfobyblocknum"] * scale == 28_800
    assert node.calls.total() * scale == 69_120


def test_true_return_without_transfer_log_raises(node, payer):
    node.returns[payer.token] = (TRUE, TRUE)
    payer.sign(51)
    with pytest.raises(ChainUnavailableError, match="logs no transfer"):
        payer.send()


def test_the_node_checks_signatures_and_reference_blocks(payer):
    payer.sign(50)
    payer.signed = payer.adapter.sign(payer.unsigned, token_bytes(32))
    with pytest.raises(ChainUnavailableError, match="SIGERROR"):
        payer.send()
    payer.unsigned.content.ref_block_hash = bytes(8)
    payer.signed = payer.adapter.sign(payer.unsigned, payer.secret)
    with pytest.raises(ChainUnavailableError, match="TAPOS_ERROR"):
        payer.send()


def test_a_fee_over_the_cap_is_never_signed(node, run):
    payer = Payer(node, run, max_fee="4")
    payment = Payment(payer.address, payer.receiver, payer.token, "50", "one")
    assert run(payer.adapter.prepare(payment, [])) is None


def test_api_key_is_sent_only_to_its_endpoint(node, run):
    with running() as other:
        Payer(node, run, rpc=[other.url, node.url], trongrid_keys={node.url: "k3y"}).sign(50)
    assert (node.keys, other.keys) == ({"k3y"}, {None})


def test_malformed_or_other_chain_address_is_rejected(node, payer):
    valid_address = payer.receiver
    typo = valid_address[:-1] + ("2" if valid_address[-1] != "2" else "3")
    zero = "T9yD14Nj9j7xAB4dbGeiX9h8unkKHxuWwb"
    for invalid_address in (
        "",
        typo,
        f"{valid_address} ",
        "T" + "é" * 33,
        "41" + "a" * 40,
        "0x" + "a" * 40,
        zero,
    ):
        with pytest.raises(InvalidInputError):
            payer.adapter.normalize_address(invalid_address)
    assert payer.adapter.normalize_address(valid_address) == valid_address
