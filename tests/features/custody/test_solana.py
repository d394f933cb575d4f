"""Solana-specific behaviour. test_adapters.py covers what all families share."""

import asyncio
import struct
from itertools import count
from secrets import token_bytes
from unittest.mock import patch
from uuid import uuid4

import msgspec
import pytest
from solders import system_program
from solders.account import Account
from solders.address_lookup_table_account import ID as LOOKUP_PROGRAM
from solders.address_lookup_table_account import AddressLookupTableAccount
from solders.instruction import AccountMeta, Instruction
from solders.keypair import Keypair

from counterfoil.commands.screening import Screening
from counterfoil.domain.errors import InvalidInputError
from counterfoil.features.chains.domain import Payment
from counterfoil.features.chains.infra.adapter import ChainUnavailableError, Status
from counterfoil.features.chains.infra.solana.adapter import connect
from counterfoil.features.chains.infra.solana.payments import ASSOCIATED_TOKEN_PROGRAM, MAX_SOURCES
from counterfoil.features.chains.settings import Chain
from counterfoil.features.custody.domain.deposit import Deposit, QuarantineReason, derive_deposit_id
from tests.features.chains.driver import WatchedAddresses, open_driver
from tests.features.chains.solana import (
    build_token_instruction,
    get_associated_account,
    parse_pubkey,
    running,
)
from tests.features.chains.solana_node import BLOCKHASH_LIFETIME, TOKEN, RpcError
from tests.features.custody.test_payouts import CustodyDriver

FEE = 15_000
TOKEN_RENT = 2_039_280
EMPTY_RENT = 890_880


class Custodian:
    """An adapter, and one address that it watches and pays from."""

    def __init__(self, chain, run):
        self.chain, self.run, self.usdc = chain, run, chain.tokens["USDC"]
        self.adapter = connect(msgspec.convert(chain.config, Chain))
        self.secret = token_bytes(32)
        self.address = self.adapter.derive_address(self.secret)
        self.keys = Keypair.from_seed(self.secret)
        self.first_slot = chain.node.slot + 1

    async def filter_watched(self, addresses):
        return addresses & {self.address}

    def list_arrivals(self):
        arrivals = self.run(
            self.adapter.fetch_arrivals(self.first_slot, self.chain.node.slot, self)
        )
        assert len({(arrival.transaction, arrival.ordinal) for arrival in arrivals}) == len(
            arrivals
        )
        return [(arrival.sender, int(arrival.amount)) for arrival in arrivals]

    def fund(self, minor):
        self.chain.give_coin(self.address, 10**8)
        self.chain.pay(self.usdc, [(self.address, minor)])

    def prepare(self, receiver, minor):
        self.payment = Payment(self.address, receiver, self.usdc, str(minor), str(uuid4()))
        return self.run(self.adapter.prepare(self.payment, []))

    def sign(self, receiver, minor):
        return self.adapter.sign(self.prepare(receiver, minor), self.secret)

    def fetch_outcome(self, signed):
        return self.run(self.adapter.fetch_outcome(self.payment, [signed]))

    def broadcast_and_finalise(self, signed):
        self.run(self.adapter.broadcast(signed))
        self.chain.finalise()
        return self.fetch_outcome(signed)


@pytest.fixture(scope="module")
def chain():
    with running() as chain:
        yield chain


@pytest.fixture
def custodian(chain):
    with asyncio.Runner() as runner:
        custodian = Custodian(chain, runner.run)
        yield custodian
        chain.node.lost.clear()
        chain.node.has_account_index = True
        runner.run(custodian.adapter.close())


def test_each_transfer_counts_and_failed_transaction_does_not(chain, custodian):
    chain.pay(
        custodian.usdc, [(custodian.address, 5), (chain.new_address(), 6), (custodian.address, 5)]
    )
    chain.pay_and_fail(custodian.usdc, custodian.address, 7)
    chain.pay(chain.unlisted, [(custodian.address, 8)])
    assert custodian.list_arrivals() == [(chain.outsider, 5), (chain.outsider, 5)]


def test_an_inner_instruction_is_a_deposit(chain, custodian):
    # The Associated Token program's RecoverNested makes its transfer by calling the Token program.
    outer = get_associated_account(custodian.address, custodian.usdc)
    chain.pay(custodian.usdc, [(custodian.address, 0), (str(outer), 9)])
    mint = parse_pubkey(custodian.usdc)
    nested = get_associated_account(str(outer), custodian.usdc)
    accounts = nested, mint, outer, outer, mint, custodian.keys.pubkey(), TOKEN
    metas = [
        AccountMeta(address, address == custodian.keys.pubkey(), address != TOKEN)
        for address in accounts
    ]
    chain.send(Instruction(ASSOCIATED_TOKEN_PROGRAM, b"\x02", metas), signers=[custodian.keys])
    assert custodian.list_arrivals() == [(str(outer), 9)]


def test_an_account_named_through_a_lookup_table(chain, custodian):
    account, table = (
        chain.create_auxiliary_account(custodian.address, custodian.usdc),
        Keypair().pubkey(),
    )
    data = struct.pack("<IQQB", 1, 2**64 - 1, 0, 1).ljust(56, b"\0") + bytes(account)
    chain.node.svm.set_account(table, Account(10**8, data, LOOKUP_PROGRAM))
    tables = [AddressLookupTableAccount(table, [account])]
    signature = chain.send(chain.build_transfer(custodian.usdc, account, 4), tables=tables)
    assert chain.node.entries[signature]["meta"]["loadedAddresses"]["writable"] == [str(account)]
    assert custodian.list_arrivals() == [(chain.outsider, 4)]


def test_minted_tokens_and_account_ownership_transfer_are_deposits(chain, custodian):
    chain.send(
        chain.build_mint_to(
            custodian.usdc, chain.create_auxiliary_account(custodian.address, custodian.usdc), 3
        )
    )
    account = chain.create_auxiliary_account(chain.outsider, custodian.usdc)
    chain.send(chain.build_transfer(custodian.usdc, account, 20))
    set_authority = build_token_instruction(
        bytes([6, 2, 1]) + bytes(custodian.keys.pubkey()), account, signer=chain.payer
    )
    chain.send(chain.build_transfer(custodian.usdc, account, 1), set_authority)
    assert custodian.list_arrivals() == [(chain.outsider, 3), (chain.outsider, 21)]


def test_deposit_is_net_of_outflow_in_same_transaction(chain, custodian):
    own_account, outsider_account = (
        get_associated_account(address, custodian.usdc)
        for address in (custodian.address, chain.outsider)
    )
    for returned_minor in (10, 7):
        return_transfer = build_token_instruction(
            struct.pack("<BQ", 3, returned_minor),
            own_account,
            outsider_account,
            signer=custodian.keys.pubkey(),
        )
        chain.send(
            *chain.build_payment(custodian.usdc, custodian.address, 10),
            return_transfer,
            signers=[custodian.keys],
        )
    assert custodian.list_arrivals() == [(chain.outsider, 3)]


def test_missing_block_is_not_treated_as_skipped_slot(chain, custodian):
    chain.mine(8)
    slots = [slot for slot in chain.node.blocks if slot >= custodian.first_slot]
    for slot in slots:
        chain.node.lost = {slot}
        with pytest.raises(ChainUnavailableError, match=r"lacks|not reached"):
            custodian.list_arrivals()
    skipped = next(slot + 1 for slot in slots if slot + 1 not in slots)
    chain.node.lost.clear()
    assert (
        custodian.run(custodian.adapter.fetch_block_hash(skipped))
        == chain.node.blocks[skipped - 1]["blockhash"]
    )
    assert custodian.run(custodian.adapter.fetch_arrivals(skipped, skipped, custodian)) == []


def test_a_block_is_downloaded_once(chain, custodian):
    chain.mine(10)
    for downloads in (10, 0):
        chain.node.calls.clear()
        custodian.list_arrivals()
        assert chain.node.calls["getBlock"] == downloads + 1  # Plus the last block's header.


def test_the_fee_includes_the_rent_of_a_new_token_account(chain, custodian):
    custodian.fund(10)
    receiver = chain.new_address()
    fees = [
        custodian.broadcast_and_finalise(custodian.sign(receiver, 5)).fee_minor for _ in range(2)
    ]
    assert fees == [FEE + TOKEN_RENT, FEE]
    assert chain.balance(custodian.address) == 10**8 - sum(fees)
    assert chain.balance(receiver, custodian.usdc) == 10


def test_estimated_fee_covers_sweep_of_every_token_account(chain, custodian):
    for _ in range(MAX_SOURCES):
        chain.send(
            chain.build_transfer(
                custodian.usdc, chain.create_auxiliary_account(custodian.address, custodian.usdc), 2
            )
        )
    balance_minor = custodian.run(
        custodian.adapter.fetch_balances([custodian.address], custodian.usdc, final=False)
    )[custodian.address]
    hot = chain.new_address()
    chain.give_coin(custodian.address, custodian.prepare(hot, balance_minor).most_fee_minor)
    assert (
        custodian.broadcast_and_finalise(custodian.sign(hot, balance_minor)).status
        is Status.SUCCEEDED
    )
    assert (chain.balance(hot, custodian.usdc), chain.balance(custodian.address)) == (
        24,
        EMPTY_RENT,
    )


def test_underfunded_payment_pays_fee_but_no_rent(chain, custodian):
    custodian.fund(1)
    outcome = custodian.broadcast_and_finalise(custodian.sign(chain.new_address(), 2))
    assert (outcome.status, outcome.fee_minor) == (Status.FAILED, FEE)


def test_equal_payments_with_same_blockhash_both_execute(chain, custodian):
    custodian.fund(10)
    receiver = chain.new_address()
    for signed in [custodian.sign(receiver, 5), custodian.sign(receiver, 5)]:
        custodian.broadcast_and_finalise(signed)
    assert chain.balance(receiver, custodian.usdc) == 10


def test_non_wallet_receivers_are_rejected(chain, custodian):
    for address in (
        get_associated_account(custodian.address, custodian.usdc),
        system_program.ID,
        "0x12",
        "",
        "é" * 40,
    ):
        with pytest.raises(InvalidInputError):
            custodian.adapter.normalize_address(str(address))
    for address in (
        chain.create_auxiliary_account(custodian.address, custodian.usdc),
        custodian.usdc,
    ):
        with pytest.raises(InvalidInputError, match="not a wallet"):
            custodian.prepare(str(address), 1)


def test_transaction_is_dead_only_after_last_valid_block_is_final(chain, custodian):
    custodian.fund(1)
    signed = custodian.sign(chain.new_address(), 1)
    chain.mine(BLOCKHASH_LIFETIME)
    chain.finalise()
    chain.mine(1)
    assert custodian.fetch_outcome(signed).status is Status.UNSEEN
    chain.finalise()
    assert custodian.fetch_outcome(signed).status is Status.DEAD
    assert custodian.broadcast_and_finalise(signed).status is Status.DEAD


def test_old_payment_is_not_reported_dead_if_node_lacks_its_block(chain, custodian):
    custodian.fund(1)
    signed = custodian.sign(chain.new_address(), 1)
    slot = custodian.broadcast_and_finalise(signed).block
    chain.mine(400)
    chain.finalise()
    assert custodian.fetch_outcome(signed).status is Status.SUCCEEDED
    for lost in ({slot}, set(range(slot + 200))):
        chain.node.lost = lost
        with pytest.raises(ChainUnavailableError, match=r"lacks|missing"):
            custodian.fetch_outcome(signed)


@pytest.mark.parametrize(("delay_blocks", "minor"), [(0, 1), (BLOCKHASH_LIFETIME, 1), (75, 2)])
def test_null_status_of_executed_transaction_is_resolved_from_blocks(
    chain, custodian, delay_blocks, minor
):
    custodian.fund(1)
    signed = custodian.sign(chain.new_address(), minor)
    chain.mine(delay_blocks)
    expected = custodian.broadcast_and_finalise(signed)
    assert expected.status is (Status.SUCCEEDED if minor == 1 else Status.FAILED)
    chain.node.unindexed.add(signed.transaction)
    chain.expire()
    assert custodian.fetch_outcome(signed) == expected


def test_window_search_resumes_after_rate_limit(chain, custodian):
    custodian.fund(1)
    signed = custodian.sign(chain.new_address(), 1)
    chain.expire()
    handle_request, request_numbers = chain.node.build_response, count(1)

    def limit_requests(method, params):
        if method == "getBlock" and next(request_numbers) % 60 == 0:
            raise RpcError(429, "Too many requests")
        return handle_request(method, params)

    with patch.object(chain.node, "build_response", limit_requests):
        for _ in range(2):
            with pytest.raises(ChainUnavailableError, match="429"):
                custodian.fetch_outcome(signed)
        assert custodian.fetch_outcome(signed).status is Status.DEAD


def test_window_with_unlinked_block_is_not_proof(chain, custodian):
    custodian.fund(1)
    signed = custodian.sign(chain.new_address(), 1)
    chain.expire()
    with (
        patch.dict(
            chain.node.blocks[chain.node.blocks[chain.node.slot]["parentSlot"]], blockhash="fork"
        ),
        pytest.raises(ChainUnavailableError, match="does not have hash"),
    ):
        custodian.fetch_outcome(signed)


def test_payment_succeeds_if_receiver_closes_token_account_before_inclusion(chain, custodian):
    receiver_keys = Keypair()
    receiver = str(receiver_keys.pubkey())
    chain.pay(custodian.usdc, [(custodian.address, 5), (receiver, 0)])
    chain.give_coin(custodian.address, custodian.prepare(receiver, 5).most_fee_minor)
    signed = custodian.sign(receiver, 5)
    account = get_associated_account(receiver, custodian.usdc)
    close_account = build_token_instruction(
        bytes([9]), account, chain.payer, signer=receiver_keys.pubkey()
    )
    chain.send(close_account, signers=[receiver_keys])
    outcome = custodian.broadcast_and_finalise(signed)
    assert (outcome.status, outcome.fee_minor) == (Status.SUCCEEDED, FEE + TOKEN_RENT)
    assert chain.balance(receiver, custodian.usdc) == 5


def test_max_fee_below_rent_allows_only_existing_token_accounts(chain, custodian):
    with open_driver(chain, max_fee="0.001") as adapter:
        payment = adapter.create_payment(custodian.usdc, 5)
        assert adapter.prepare(payment, []) is None
        chain.pay(custodian.usdc, [(payment.receiver, 0)])
        assert adapter.settle_payment(payment).status is Status.SUCCEEDED


def test_balances_and_payments_work_without_account_index(chain, custodian):
    chain.node.has_account_index = False
    custodian.fund(10)
    receiver, unused_address = chain.new_address(), chain.new_address()
    assert custodian.broadcast_and_finalise(custodian.sign(receiver, 4)).status is Status.SUCCEEDED
    expected = {custodian.address: 6, receiver: 4, unused_address: 0}
    assert (
        custodian.run(custodian.adapter.fetch_balances(list(expected), custodian.usdc)) == expected
    )


def test_account_index_outage_does_not_lower_balance(chain, custodian):
    chain.send(
        chain.build_transfer(
            custodian.usdc, chain.create_auxiliary_account(custodian.address, custodian.usdc), 2
        )
    )
    handle_request = chain.node.build_response

    def fail_index_queries(method, params):
        if method == "getTokenAccountsByOwner":
            raise RpcError(-32005, "Node is unhealthy")
        return handle_request(method, params)

    with (
        patch.object(chain.node, "build_response", fail_index_queries),
        pytest.raises(ChainUnavailableError),
    ):
        custodian.run(
            custodian.adapter.fetch_balances([custodian.address], custodian.usdc, final=False)
        )


def send_merged_deposit(chain, receiver, small_sender_keys, small_transfer_type):
    """Deposit 100 from `chain.outsider` and 2 from the small sender, as a single gain."""
    mint, small_sender = chain.tokens["USDC"], small_sender_keys.pubkey()
    source = chain.create_auxiliary_account(str(small_sender), mint)
    chain.send(chain.build_transfer(mint, source, 2))
    instructions = chain.build_payment(mint, receiver, 100)
    if small_transfer_type == "set_authority":
        data = bytes([6, 2, 1]) + bytes(parse_pubkey(receiver))
        instructions.append(build_token_instruction(data, source, signer=small_sender))
    else:
        target = get_associated_account(receiver, mint)
        instructions.append(
            build_token_instruction(struct.pack("<BQ", 3, 2), source, target, signer=small_sender)
        )
        instructions.append(chain.build_mint_to(mint, target, 1))
    chain.send(*instructions, signers=[small_sender_keys])


@pytest.mark.parametrize(
    ("transfer_type", "amount"), [("transfer", "103"), ("set_authority", "102")]
)
def test_merged_deposit_records_every_sender(chain, custodian, transfer_type, amount):
    sender_keys = Keypair()
    send_merged_deposit(chain, custodian.address, sender_keys, transfer_type)
    [arrival] = custodian.run(
        custodian.adapter.fetch_arrivals(
            custodian.first_slot, chain.node.slot, WatchedAddresses([custodian.address])
        )
    )
    assert arrival.senders == (chain.outsider, str(sender_keys.pubkey()))
    # The ordinal is part of the deposit id: the largest transfer follows 5 account-creation steps.
    assert (arrival.amount, arrival.ordinal) == (amount, 5)


def test_merged_deposit_is_quarantined_if_smaller_sender_is_sanctioned(direct, chain):
    custody, sender_keys = CustodyDriver(direct, chain), Keypair()
    send_merged_deposit(chain, custody.deposit_address, sender_keys, "transfer")
    chain.finalise()
    [arrival] = custody.run(custody.listener.fetch_unprocessed())

    async def find_listed_address(_, address):
        return "A listed name" if address == str(sender_keys.pubkey()) else None

    with patch.object(Screening, "find_listed_address", find_listed_address):
        while custody.run(custody.listener.credit_next_blocks()):
            pass
    deposit = custody.find_aggregate(Deposit, derive_deposit_id("solana", arrival))
    assert (deposit.doubt, deposit.arrival) == (QuarantineReason.SANCTIONED_SENDER, arrival)
    assert custody.get_balance_and_held() == (100, 0)


def test_withdrawal_to_token_account_releases_hold_and_next_is_paid(direct):
    with running() as chain:
        custody = CustodyDriver(direct, chain)
        custody.fund_gas(custody.hot)
        custody.sweep()
        account = str(chain.create_auxiliary_account(chain.outsider, custody.contract))
        with patch.object(chain, "new_address", return_value=account):
            rejected = custody.withdraw(10)
        assert (custody.step_payout(rejected).status, custody.get_balance_and_held()) == (
            "FAILED",
            (100, 0),
        )
        payout = custody.withdraw(10)
        custody.run_rounds(2)
        custody.assert_paid(payout)
