"""The summary shown to the approver for each privileged action."""

from msgspec import convert, to_builtins

from counterfoil.commands.accounting.wallets import OpenLedgerWallet
from counterfoil.commands.principals.users import AddCustomer
from counterfoil.domain.approval import Approval
from counterfoil.domain.money import Unit
from counterfoil.domain.user import User
from counterfoil.domain.wallet import Wallet
from counterfoil.features.chains.domain import IncomingTransfer
from counterfoil.features.custody.commands.deposits import CreditDeposit
from counterfoil.features.custody.domain.deposit import Deposit
from counterfoil.queries.approval_summaries import ApprovalSummaries
from tests.support.catalogs import PRIVILEGED_COMMAND_TYPES

ESCROW_ACTIONS = {action for action in PRIVILEGED_COMMAND_TYPES if action.startswith("escrow.")}
"""Covered by the escrow feature's tests."""


def build_examples(direct):
    """Return (action, request payload, expected summary) tuples for every action but escrow's."""
    ann = direct.execute(AddCustomer("ann")).state(User).id
    wallet_id = direct.execute(OpenLedgerWallet("till", "USD")).state(Wallet).id
    incoming_transfer = IncomingTransfer("0xa", 0, 1, "token", "sender", "receiver", "2500000")
    deposit_result = direct.execute(
        CreditDeposit("ethereum", Unit("USDC.ETHEREUM", 6), incoming_transfer, ann)
    )
    postings = [
        {"wallet": wallet_id, "asset": "USD", "amount": amount} for amount in ("-1250", "1250")
    ]
    fx = {"source": "ECB", "spreadBasisPoints": 50, "maxRateAgeSeconds": 60}
    restored = {
        "withdrawalId": "W",
        "restoredTo": 1,
        "coin": Unit("ETH", 18),
        "fee": "4" + "0" * 14,
    }
    return [
        (
            "asset.set_fee",
            {"currency": "USD", "terms": {"basisPoints": 30, "walletId": wallet_id}},
            "Charge 0 USD plus 0.3% on each USD transfer, paid into till",
        ),
        (
            "asset.set_kyc_threshold",
            {"currency": "USD", "amount": "1E+3"},
            "Let unverified users pay up to 1000 USD in 30 days",
        ),
        (
            "asset.set_kyc_threshold",
            {"currency": "USD", "amount": None},
            "Let unverified users pay any amount of USD",
        ),
        (
            "asset.set_threshold",
            {"currency": "USD", "amount": "5"},
            "Let one administrator reverse or rule on up to 5 USD alone",
        ),
        (
            "deposit.recover",
            {"deposit": deposit_result.state(Deposit).id},
            "Sweep a deposit of 2.500000 USDC.ETHEREUM to the hot wallet",
        ),
        (
            "deposit.release",
            {"deposit": deposit_result.state(Deposit).id},
            "Release a quarantined deposit of 2.500000 USDC.ETHEREUM to the account it was sent to",
        ),
        (
            "fx.enable",
            {"terms": fx | {"limits": {"USD": "100", "EUR": "unlimited"}}},
            "Offer exchange at ECB rates up to 60 seconds old, with a spread of 0.5%,"
            " going short by at most 100 USD, unlimited EUR",
        ),
        (
            "fx.set_rates",
            {"table": {"base": "USD", "rates": {"EUR": "0.92", "JPY": 150}}},
            "Set the worth of 1 USD to 0.92 EUR, 150 JPY",
        ),
        (
            "sanctions.review_hit",
            {"userId": ann, "status": "CLEARED", "version": 1},
            "Mark the sanctions hit on ann as cleared",
        ),
        (
            "service.issue_key",
            {"name": "shop", "keyId": "K", "limits": {"scopes": ["read"], "walletPrefix": "a:"}},
            "Give the service shop a key to read, for the wallets under a:, with no expiry",
        ),
        (
            "transaction.reverse",
            {"original": {"id": "T", "kind": "JOURNAL", "postings": postings}, "amount": "2"},
            "Reverse 2 USD of a transaction that took 12.50 USD from till",
        ),
        (
            "user.erase",
            {"userId": ann, "walletIds": []},
            "Erase the personal data of ann, for good",
        ),
        (
            "user.override_kyc",
            {"userId": ann, "status": "NOT_STARTED"},
            "Set the KYC status of ann to not started",
        ),
        (
            "user.set_role",
            {"userId": ann, "role": "SUPER_ADMIN"},
            "Change the role of ann to super admin",
        ),
        ("user.set_status", {"userId": ann, "status": "SUSPENDED"}, "Suspend ann"),
        ("user.vouch", {"userId": ann}, "Treat the address ann as verified"),
        (
            "wallet.set_limit",
            {"walletId": wallet_id, "overdraftLimit": "7.5"},
            "Let till be overdrawn by 7.5 USD",
        ),
        (
            "withdrawal.release",
            {
                "withdrawalId": "W",
                "userId": ann,
                "amount": "25",
                "currency": "USDC",
                "address": "0xb",
            },
            "Send 25 USDC from ann to the address 0xb",
        ),
        (
            "withdrawal.resolve",
            restored | {"transaction": None},
            "Record that withdrawal W was not paid before the restore",
        ),
        (
            "withdrawal.resolve",
            restored | {"transaction": "0xc"},
            "Record that 0xc paid withdrawal W, at a network fee of 0.000400000000000000 ETH",
        ),
    ]


def assert_summaries(direct, summary_examples, expected_actions):
    summaries = direct.engine.get(ApprovalSummaries)
    assert {action for action, _, _ in summary_examples} == expected_actions
    for action, payload, summary in summary_examples:
        request = to_builtins(
            convert(to_builtins(payload), PRIVILEGED_COMMAND_TYPES[action])
        )  # Stored form.
        approval = Approval(
            id="", action=action, request=request, reason=None, requester="", requested_at=""
        )
        assert direct.run(summaries.summarize_approval(approval)) == f"{summary}."


def test_every_action_has_summary_in_major_units(direct):
    assert_summaries(
        direct, build_examples(direct), PRIVILEGED_COMMAND_TYPES.keys() - ESCROW_ACTIONS
    )


def test_action_without_summary_is_named(direct):
    approval = Approval(
        id="", action="voucher.void", request={}, reason=None, requester="", requested_at=""
    )
    summary = direct.run(direct.engine.get(ApprovalSummaries).summarize_approval(approval))
    assert summary == "Execute the action voucher.void."
