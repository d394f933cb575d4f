"""The commands and queries of the Python API."""

import inspect
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import uuid4

import msgspec
import psycopg
import pytest

import counterfoil
from counterfoil.audit import receipt
from counterfoil.extension import Command
from counterfoil.library.arguments import parse_value
from counterfoil.library.methods.base import PAGE_SIZE
from counterfoil.projections.balances import BALANCES
from tests.library.support import make_entries, make_transaction, open_wallets


def test_blocking_ledger_has_every_method_of_the_async_one():
    for name, method in vars(counterfoil.AsyncLedger).items():
        if not name.startswith("_"):
            assert inspect.unwrap(getattr(counterfoil.Ledger, name)) is method


def test_every_error_class_is_exported():
    classes = vars(inspect.getmodule(counterfoil.DomainError)).values()
    codes = {error.code for error in classes if inspect.isclass(error) and "code" in vars(error)}

    assert codes <= {
        getattr(getattr(counterfoil, name), "code", None) for name in counterfoil.__all__
    }


def test_transfer_with_a_fee_is_reversed_in_parts(ledger):
    _, alice = open_wallets(ledger, "1000.00")
    _, bob = open_wallets(ledger)
    fee = ledger.set_fee("eur", flat="2.00", basis_points=100)
    terms = {"sender_wallet_id": alice.id, "receiver_wallet_id": bob.id, "currency": "EUR"}

    assert ledger.preview_transfer(**terms, amount=100).total == 103
    transfer = ledger.transfer(**terms, amount=100, idempotency_key="rent")
    assert (transfer.amount, transfer.fee) == (100, 3)
    assert ledger.get_balance(fee.wallet_id).balance == 3
    with pytest.raises(counterfoil.IdempotencyKeyRequiredError):
        ledger.reverse_transaction(transfer.id, reason="late", amount=40)
    for _ in range(2):
        ledger.reverse_transaction(
            transfer.id, reason="late", amount=40, reference="R1", idempotency_key="part"
        )
    (refund,) = ledger.list_transactions(linked_id=transfer.id)
    assert (refund.reference, ledger.get_transaction(transfer.id).refunded_amount) == ("R1", 40)
    assert ledger.get_transaction(transfer.id).status == "PARTIALLY_REVERSED"
    assert (ledger.get_wallet(alice.id).balance, ledger.get_wallet(bob.id).balance) == (937, 60)
    assert ledger.get_asset("EUR").fee == fee


def test_amounts_are_exact_to_38_digits(ledger):
    ledger.register_asset(code="WEI", decimals=18)
    bank = ledger.open_wallet(name="bank", currency="WEI", type=counterfoil.WalletType.ASSET)
    shop = ledger.open_wallet(name="shop", currency="WEI")
    amount = Decimal("12345678901234567890.123456789012345678")
    entries = [
        counterfoil.Entry(bank.id, "DEBIT", amount),
        counterfoil.Entry(shop.id, "CREDIT", amount),
    ]

    ledger.post_transaction(entries=entries, idempotency_key="large")

    assert ledger.get_balance(shop.id).balance == amount
    assert [asset.code for asset in ledger.list_assets()] == ["WEI"]


def test_idempotency_key_is_shared_by_single_and_batched_transactions(ledger):
    bank, shop = open_wallets(ledger)
    transaction = ledger.post_transaction(
        **make_transaction(bank, shop, "5.00", idempotency_key="k")
    )
    retry = make_transaction(bank, shop, 5, idempotency_key="k")

    assert ledger.post_transaction(**retry) == transaction
    assert [result.id for result in ledger.post_transactions([retry])] == [transaction.id]
    with pytest.raises(counterfoil.IdempotencyKeyMismatchError):
        ledger.post_transaction(**make_transaction(bank, shop, 6, idempotency_key="k"))
    assert ledger.get_balance(shop.id).balance == 5


def test_invalid_arguments_name_their_field_and_write_nothing(ledger):
    bank, shop = open_wallets(ledger)
    cases = [
        ({"entries": make_entries(bank, shop, 1.5)}, "entries[0].amount"),
        ({"entries": [counterfoil.Entry(bank.id, "DEBIT", 1.5)]}, "entries[0].amount"),
        ({"entries": make_entries(bank, shop, True)}, "entries[0].amount"),
        ({"entries": [{"walletId": bank.id}]}, "entries[0].walletId"),
        ({"entries": []}, "entries"),
        ({"metadata": {"rate": 0.1}}, "metadata"),
        ({"metadata": {1: "one"}}, "metadata"),
        ({"description": b"bytes"}, "description"),
        ({"description": "\ud800"}, None),
        ({"effective_at": datetime.fromisoformat("2020-01-01T00:00")}, "effectiveAt"),
        ({"idempotency_key": None}, "idempotencyKey"),
        ({"idempotency_key": "k" * 256}, "idempotencyKey"),
    ]
    for fields, expected_field in cases:
        with pytest.raises(counterfoil.InvalidInputError) as raised:
            ledger.post_transaction(**make_transaction(bank, shop, 1, **fields))
        assert raised.value.field == expected_field
    for amount in ("1.001", "NaN", Decimal("Infinity"), -1, 10**5000):
        with pytest.raises(counterfoil.InvalidInputError):
            ledger.post_transaction(**make_transaction(bank, shop, amount))
    with pytest.raises(counterfoil.InvalidInputError, match="float"):
        ledger.set_overdraft_limit(shop.id, 1.5)
    for wallet_id in ("shop", None, str(uuid4())):
        with pytest.raises(counterfoil.NotFoundError):
            ledger.get_balance(wallet_id)
    assert list(ledger.list_transactions()) == []


def test_struct_arguments_keep_their_mapping_keys_and_field_names():
    class Label(Command):
        labels: dict[str, Decimal] = msgspec.field(name="label_amounts")

    command = Label({"order_id": Decimal("1.10"), "Mixed Case": Decimal(2)})

    assert parse_value(Label, command) == command
    with pytest.raises(counterfoil.InvalidInputError, match="float"):
        parse_value(Label, Label({"order_id": 1.1}))


def test_batch_is_atomic_unless_told_otherwise(ledger):
    bank, shop = open_wallets(ledger)
    batch = [make_transaction(bank, shop, 5), make_transaction(shop, bank, 6)]

    with pytest.raises(counterfoil.InsufficientFundsError) as raised:
        ledger.post_transactions(batch)
    assert (raised.value.index, ledger.get_balance(shop.id).balance) == (1, 0)

    results = ledger.post_transactions([*batch, make_transaction(bank, shop, 0.5)], atomic=False)
    codes = [result.error and result.error.code for result in results]
    assert codes == [None, "INSUFFICIENT_FUNDS", "VALIDATION_ERROR"]
    assert ledger.get_balance(shop.id).balance == 5


def test_wallet_controls(ledger):
    bank, shop = open_wallets(ledger)

    assert ledger.freeze_wallet(shop.id, reason="review").status == "FROZEN"
    with pytest.raises(counterfoil.WalletFrozenError):
        ledger.post_transaction(**make_transaction(bank, shop, 1))
    ledger.unfreeze_wallet(shop.id)
    unlimited = ledger.set_overdraft_limit(shop.id, "unlimited").overdraft_limit
    assert ledger.set_overdraft_limit(bank.id, unlimited).overdraft_limit == Decimal("Infinity")
    ledger.post_transaction(**make_transaction(shop, bank, 7))
    assert (ledger.find_wallet(shop.name).balance, ledger.find_wallet("absent")) == (-7, None)
    assert [wallet.balance for wallet in ledger.list_wallets(prefix="shops:")] == [-7]


def test_holds_are_captured_and_voided(ledger):
    _, buyer = open_wallets(ledger, 100)
    _, seller = open_wallets(ledger)
    first = ledger.place_hold(wallet_id=buyer.id, amount=30, idempotency_key="first")
    second = ledger.place_hold(wallet_id=buyer.id, amount=20, idempotency_key="second")
    assert ledger.get_balance(buyer.id).available == 50

    captured = ledger.capture_hold(first.id, receiver_wallet_id=seller.id, amount=25)
    assert [hold.id for hold in ledger.list_holds(status="PENDING")] == [second.id]
    ledger.void_hold(second.id)

    assert ledger.get_hold(first.id) == captured
    assert ledger.get_transaction(captured.transaction_id).linked_id == first.id
    assert ledger.get_balance(buyer.id).available == 75


def test_reports_and_search_use_the_effective_time(ledger):
    bank, shop = open_wallets(ledger)
    january = datetime(2020, 1, 31, 12, tzinfo=UTC)
    metadata = {"order_id": "7", "Mixed Case": "x"}
    old = ledger.post_transaction(
        **make_transaction(bank, shop, 10, effective_at=january, metadata=metadata)
    )
    new = ledger.post_transaction(**make_transaction(bank, shop, 5, reference="r"))

    assert (old.effective_at, old.metadata) == (january, metadata)
    assert ledger.get_balance(shop.id, as_of=date(2020, 1, 31)).balance == 10
    assert ledger.get_trial_balance(as_of=january).totals[0].debit == 10
    statement = ledger.get_statement(shop.id, start=date(2020, 2, 1))
    assert (statement.opening_balance, [line.balance for line in statement.lines]) == (10, [15])
    assert list(ledger.list_transactions(wallet_id=shop.id)) == [new, old]
    assert list(ledger.list_transactions(metadata={"order_id": "7"})) == [old]
    assert list(ledger.list_transactions(reference="r", end="2020-12-31")) == []
    assert ledger.get_closed_through() is None
    assert ledger.close_period(january) == ledger.get_closed_through() == january
    with pytest.raises(counterfoil.PeriodClosedError):
        ledger.post_transaction(**make_transaction(bank, shop, 1, effective_at=january))


def test_iterators_cross_page_boundaries(ledger):
    bank, shop = open_wallets(ledger)
    results = ledger.post_transactions(
        [make_transaction(bank, shop, 1) for _ in range(PAGE_SIZE + 1)]
    )
    ids = [result.id for result in results]

    assert [transaction.id for transaction in ledger.list_transactions()] == ids[::-1]
    assert [event.subject_id for event in ledger.list_events(topics=["transfer.posted"])] == ids
    assert [event.position for event in ledger.list_events()] == [
        *range(1, results[-1].position + 1)
    ]


def test_receipt_verifies_and_a_changed_read_model_does_not(ledger, counterfoil_options):
    bank, shop = open_wallets(ledger)
    checkpoint, keys = ledger.get_checkpoint(), [ledger.get_verifier_key()]
    transaction = ledger.post_transaction(**make_transaction(bank, shop, 1))

    record, _ = receipt.verify_receipt(ledger.get_receipt(transaction.id), keys)
    assert (
        record.position == ledger.verify(keys=keys, since=checkpoint).sealed == transaction.position
    )

    assert ledger.get_trial_balance().balanced
    with psycopg.connect(counterfoil_options["database_url"]) as connection:
        connection.execute(f"UPDATE {BALANCES.schema}.balances SET credits = 999")
    with pytest.raises((counterfoil.VerificationError, counterfoil.LogIntegrityError)):
        ledger.verify()
