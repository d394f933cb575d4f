"""The `field` and `details` of errors, from untyped input through a command's decision."""

import random

import msgspec
import pytest

from counterfoil.commands.accounting.holds import PlaceHold
from counterfoil.commands.accounting.transactions import PostTransaction
from counterfoil.commands.accounting.transfers import Transfer
from counterfoil.commands.accounting.wallets import OpenLedgerWallet, SetFrozen
from counterfoil.commands.validation import convert_input
from counterfoil.domain.errors import DomainError, InsufficientFundsError, InvalidInputError
from counterfoil.domain.wallet import Wallet, WalletType
from counterfoil.http.errors import convert_exception

MISSING_ID = "00000000-0000-4000-8000-000000000000"


def get_error(ledger, command_type, payload):
    """Return the HTTP error object with which `payload` is rejected."""
    with pytest.raises(DomainError) as raised:
        ledger.execute(convert_input(payload, command_type))
    return msgspec.json.decode(msgspec.json.encode(convert_exception(raised.value)[1]))


def build_transaction(debit_id, credit_id, debit="1.50", credit="1.50", **fields):
    entries = [
        {"walletId": debit_id, "type": "DEBIT", "amount": debit},
        {"walletId": credit_id, "type": "CREDIT", "amount": credit},
    ]
    return PostTransaction, {"entries": entries, **fields}


def build_transfer(sender_id, receiver_id, **fields):
    parties = {"senderWalletId": sender_id, "receiverWalletId": receiver_id}
    return Transfer, {"amount": "1.50", "currency": "USD", **parties, **fields}


def test_business_errors_have_field_and_details(direct):
    bank, euros, frozen = (
        direct.wallet(type=WalletType.ASSET),
        direct.wallet("EUR"),
        direct.wallet(),
    )
    empty = direct.execute(OpenLedgerWallet("shop", "USD")).state(Wallet).id
    direct.execute(SetFrozen(frozen, True))
    shortfall = {"walletId": empty, "currency": "USD", "shortfall": "1.50"}
    missing = {"resource": "wallet", "id": MISSING_ID}
    cases = [
        (build_transaction(empty, bank), "INSUFFICIENT_FUNDS", "entries[0].amount", shortfall),
        (build_transfer(empty, direct.wallet()), "INSUFFICIENT_FUNDS", "amount", shortfall),
        (
            (PlaceHold, {"walletId": empty, "amount": "1.5"}),
            "INSUFFICIENT_FUNDS",
            "amount",
            shortfall,
        ),
        (
            build_transaction(bank, empty, credit="1.25"),
            "UNBALANCED",
            "entries",
            {"currency": "USD", "excess": "debits", "difference": "0.25"},
        ),
        (
            build_transaction(bank, frozen),
            "WALLET_FROZEN",
            "entries[1].walletId",
            {"walletId": frozen},
        ),
        (build_transaction(bank, MISSING_ID), "NOT_FOUND", "entries[1].walletId", missing),
        (build_transfer(MISSING_ID, empty), "NOT_FOUND", "senderWalletId", missing),
        (
            build_transfer(bank, euros),
            "CURRENCY_MISMATCH",
            "receiverWalletId",
            {"walletId": euros, "currency": "USD"},
        ),
        (
            build_transfer(bank, empty, expectedFee="1"),
            "INVALID_STATE",
            "expectedFee",
            {"fee": "0.00", "currency": "USD"},
        ),
        (
            (OpenLedgerWallet, {"name": "shop", "currency": "USD"}),
            "ALREADY_EXISTS",
            "name",
            {"resource": "wallet", "id": empty},
        ),
        (
            (OpenLedgerWallet, {"name": "a: :b", "currency": "USD"}),
            "VALIDATION_ERROR",
            "name",
            None,
        ),
        ((Transfer, {"amount": "1", "currency": "USD"}), "VALIDATION_ERROR", None, None),
    ]
    for request, code, field, details in cases:
        error = get_error(direct, *request)
        expected = {"code": code, "message": error["message"], "field": field, "details": details}
        assert error == {key: value for key, value in expected.items() if value is not None}


INVALID_ENTRY_VALUES = {
    "walletId": ["", "shop", 7, None, MISSING_ID],
    "type": ["debit", 1, None],
    "amount": ["0", "-1", "1.001", "1e40", "NaN", "ten", True, None, []],
    "colour": ["red"],
}
INVALID_TRANSACTION_VALUES = {
    "description": [1, "a\0b", "x" * 4097],
    "reference": ["", "a\nb", "x" * 256, {}],
    "metadata": [[], {"key": 1}, {"": "value"}, dict.fromkeys("abc", "x" * 4000)],
    "effectiveAt": ["soon", "2020-01-01T00:00:00", "2999-01-01T00:00:00Z"],
    "entries": [[], None, "none"],
    "colour": ["red"],
}


def test_request_with_one_invalid_field_names_that_field(direct):
    generator = random.Random(18)
    bank, shop = direct.wallet(type=WalletType.ASSET), direct.wallet()
    for _ in range(300):
        _, payload = build_transaction(bank, shop)
        for _ in range(generator.randrange(3)):
            payload["entries"] += build_transaction(bank, shop)[1]["entries"]
        target, prefix, invalid_values = payload, "", INVALID_TRANSACTION_VALUES
        if generator.random() < 0.6:
            index = generator.randrange(len(payload["entries"]))
            target, prefix = payload["entries"][index], f"entries[{index}]."
            invalid_values = INVALID_ENTRY_VALUES
        name = generator.choice(list(invalid_values))
        if name in target and generator.random() < 0.2:
            del target[name]
        else:
            target[name] = generator.choice(invalid_values[name])
        assert get_error(direct, PostTransaction, payload).get("field") == prefix + name, payload


def test_post_init_error_includes_the_path_of_its_struct():
    payloads = [{"name": "a", "currency": "USD"}, {"name": "b", "currency": "$"}]
    with pytest.raises(InvalidInputError) as raised:
        convert_input(
            {"wallets": payloads},
            msgspec.defstruct("Request", [("wallets", list[OpenLedgerWallet])]),
        )
    assert raised.value.field == "wallets[1].currency"
    assert raised.value.details["reason"].startswith("must be a code such as USD")


@pytest.mark.parametrize(
    ("field", "expected"), [(None, "transactions[3]"), ("amount", "transactions[3].amount")]
)
def test_prefix_path_extends_field_and_message(field, expected):
    error = InsufficientFundsError("short", field=field).prefix_path("transactions[3]")
    assert (error.field, str(error)) == (expected, "transactions[3]: short")
