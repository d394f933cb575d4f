"""Opening under a chart, renaming and closing, on the in-memory ledger."""

from datetime import timedelta
from decimal import Decimal

import pytest

from counterfoil.commands.accounting.fees import SetFee
from counterfoil.commands.accounting.holds import PlaceHold, VoidHold
from counterfoil.commands.accounting.wallet_changes import CloseWallet, UpdateWallet
from counterfoil.commands.accounting.wallets import OpenLedgerWallet, SetFrozen
from counterfoil.commands.validation import convert_input
from counterfoil.commands.write_path.idempotency import _encode
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.errors import (
    AlreadyExistsError,
    ConflictError,
    InvalidInputError,
    NotFoundError,
)
from counterfoil.domain.hold import HoldPlaced
from counterfoil.domain.model import OPERATOR, RecordedEvent, derive_id
from counterfoil.domain.transfer import Kind, Posting, TransferPosted
from counterfoil.domain.wallet import WalletType
from tests.support.memory import MemoryLedger, make_movement

DAILY_LIMITS = [{"window": "day", "maxDebits": "50"}]


@pytest.fixture
def ledger():
    ledger = MemoryLedger()
    ledger.store_chart(
        {"pattern": "bank", "type": "ASSET"},
        {"pattern": "credit:{id}", "overdraftLimit": "20", "currency": "EUR"},
        {"pattern": "cards:{id}", "limits": DAILY_LIMITS},
        {"pattern": "income:{id}", "type": "INCOME"},
        {"pattern": "income:fees:{id}", "type": "INCOME"},
        "sellers:{id}",
    )
    return ledger


def open_wallet(ledger, name, **fields):
    ledger.execute(OpenLedgerWallet, name=name, **{"currency": "EUR"} | fields)
    return ledger.find_wallet(name)


def rename_wallet(ledger, reference, name):
    ledger.execute(UpdateWallet, walletId=reference, patch={"name": name})


def post_payment(ledger, amount, source, target):
    ledger.post(movements=[make_movement(amount, [source], [target])])


def test_opened_wallet_takes_omitted_terms_from_its_account(ledger):
    assert open_wallet(ledger, "bank").kind is WalletType.ASSET
    wallet = open_wallet(ledger, "credit:1", currency=None)
    assert (wallet.asset, wallet.overdraft_minor) == ("EUR", 20_00)
    assert open_wallet(ledger, "credit:2", overdraftLimit=0).overdraft_minor == 0


@pytest.mark.parametrize(
    ("name", "fields", "error_type", "field"),
    [
        ("selers:1", {}, NotFoundError, "name"),
        ("bank", {"type": "LIABILITY"}, InvalidInputError, "type"),
        ("credit:1", {"currency": "USD"}, InvalidInputError, "currency"),
        ("sellers:1", {"currency": None}, InvalidInputError, "currency"),
    ],
)
def test_opening_must_agree_with_the_chart(ledger, name, fields, error_type, field):
    with pytest.raises(error_type) as caught:
        open_wallet(ledger, name, **fields)
    assert caught.value.field == field


@pytest.mark.parametrize(
    "fields",
    [
        {},
        {"type": "LIABILITY", "overdraftLimit": 0},
        {"type": "ASSET", "overdraftLimit": "1.50", "ownerId": OPERATOR},
        {"overdraftLimit": "unlimited"},
    ],
)
def test_opening_has_the_fingerprint_of_the_previous_release(fields):
    class ReleasedCommand(Input):
        name: str
        currency: str
        type: WalletType = WalletType.LIABILITY
        overdraft_limit: object = 0
        owner_id: str | None = None

        def __post_init__(self):
            if self.overdraft_limit != "unlimited":
                self.overdraft_limit = Decimal(self.overdraft_limit)

    body = {"name": "shop", "currency": "EUR", **fields}
    actual = convert_input(body, OpenLedgerWallet).build_fingerprint_input()
    assert _encode(actual) == _encode(convert_input(body, ReleasedCommand))


def test_rename_keeps_the_balance_and_frees_the_name(ledger):
    post_payment(ledger, "5", "bank", "sellers:1")
    rename_wallet(ledger, "sellers:1", "sellers:2")
    post_payment(ledger, "1", "bank", "sellers:1")
    assert [ledger.find_wallet(f"sellers:{n}").balance_minor for n in (1, 2)] == [1_00, 5_00]


@pytest.mark.parametrize(
    ("name", "error_type"),
    [
        ("sellers:2", AlreadyExistsError),
        ("selers:3", NotFoundError),
        ("income:3", InvalidInputError),
        ("credit:3", InvalidInputError),
        (OPERATOR, InvalidInputError),
    ],
)
def test_rename_refuses_a_name(ledger, name, error_type):
    open_wallet(ledger, "sellers:1", currency="USD")
    open_wallet(ledger, "sellers:2")
    with pytest.raises(error_type) as caught:
        rename_wallet(ledger, "sellers:1", name)
    assert caught.value.field.endswith("name")


def test_rename_cannot_evade_a_velocity_limit(ledger):
    post_payment(ledger, "100", "bank", "cards:1")
    post_payment(ledger, "50", "cards:1", "sellers:1")
    with pytest.raises(ConflictError, match="has usage"):
        rename_wallet(ledger, "cards:1", "cards:2")
    ledger.now += timedelta(days=1)
    with pytest.raises(ConflictError, match="lacks one of its velocity limits"):
        rename_wallet(ledger, "cards:1", "sellers:2")
    rename_wallet(ledger, "cards:1", "cards:2")
    assert ledger.find_wallet("cards:2").balance_minor == 50_00


def test_system_wallet_needs_no_pattern_and_cannot_change():
    ledger = MemoryLedger()
    ledger.store_chart("sellers:{id}")
    ledger.execute(SetFee, currency="EUR", terms={"flat": "1"})
    ledger.store_chart()
    with pytest.raises(ConflictError, match="system wallet"):
        rename_wallet(ledger, "income:fees:eur", "fees")
    with pytest.raises(ConflictError, match="system wallet"):
        ledger.execute(CloseWallet, walletId="income:fees:eur")
    open_wallet(ledger, "shop")
    with pytest.raises(ConflictError, match="system wallet"):
        rename_wallet(ledger, "shop", "equity:fx:eur")


def test_frozen_wallet_keeps_its_name(ledger):
    open_wallet(ledger, "sellers:1")
    ledger.execute(SetFrozen, walletId="sellers:1", frozen=True)
    with pytest.raises(ConflictError, match="frozen"):
        rename_wallet(ledger, "sellers:1", "sellers:2")


def test_metadata_limit_applies_to_the_merged_result(ledger):
    open_wallet(ledger, "sellers:1", metadata={str(n): "x" for n in range(64)})
    with pytest.raises(InvalidInputError, match="more than 64 keys"):
        ledger.execute(UpdateWallet, walletId="sellers:1", patch={"metadata": {"a": "x"}})
    ledger.execute(UpdateWallet, walletId="sellers:1", patch={"metadata": {"a": "x", "0": None}})
    assert ledger.find_wallet("sellers:1").metadata.keys() == {"a", *map(str, range(1, 64))}


def test_only_an_empty_wallet_closes(ledger):
    post_payment(ledger, "5", "bank", "credit:1")
    with pytest.raises(ConflictError, match=r"balance is 5\.00 EUR"):
        ledger.execute(CloseWallet, walletId="credit:1")
    post_payment(ledger, "5", "credit:1", "bank")
    hold = ledger.execute(PlaceHold, walletId="credit:1", amount="3")[-1]
    with pytest.raises(ConflictError, match=r"3\.00 EUR is held"):
        ledger.execute(CloseWallet, walletId="credit:1")
    ledger.execute(VoidHold, hold=hold.stream)
    ledger.execute(CloseWallet, walletId="credit:1")
    with pytest.raises(ConflictError, match="is closed"):
        post_payment(ledger, "5", "bank", "credit:1")


def test_replay_refuses_a_posting_or_hold_on_a_closed_wallet(ledger):
    bank, wallet = open_wallet(ledger, "bank"), open_wallet(ledger, "credit:1")
    (closed,) = ledger.execute(CloseWallet, walletId=wallet.id)
    postings = [Posting(wallet.id, "EUR", "1"), Posting(bank.id, "EUR", "-1")]
    for event in TransferPosted(Kind.JOURNAL, postings), HoldPlaced(wallet.id, "1", "EUR"):
        recorded = RecordedEvent(99, derive_id("test", event.topic), 1, closed.at, OPERATOR, event)
        with pytest.raises(ConflictError, match="is closed"):
            event.replay(ledger.state, recorded)


def test_former_fee_wallet_stays_open(ledger):
    for name in "income:old", "income:new":
        open_wallet(ledger, name)
        ledger.execute(SetFee, currency="EUR", terms={"walletId": name})
    with pytest.raises(ConflictError, match="fee wallet"):
        ledger.execute(CloseWallet, walletId="income:old")
