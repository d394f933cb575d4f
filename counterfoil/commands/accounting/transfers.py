"""Moving money: a transfer between two wallets, or any balanced set of entries."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Protocol

from counterfoil.commands import fields
from counterfoil.commands.accounting.payments import authorize_payment
from counterfoil.commands.accounting.wallets import get_wallet, require_currency
from counterfoil.commands.principals.users import get_user_by_verified_email
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.asset import Asset, derive_asset_id
from counterfoil.domain.compliance import PaymentPolicy
from counterfoil.domain.errors import (
    ConflictError,
    InsufficientFundsError,
    InvalidInputError,
    KycRequiredError,
    NotFoundError,
)
from counterfoil.domain.model import Id, LedgerState, Private, make_not_found_error
from counterfoil.domain.movement import WalletReference
from counterfoil.domain.transfer import Kind, build_transfer
from counterfoil.domain.user import Actor, Role, User, format_email_alias
from counterfoil.domain.wallet import (
    CREDIT_SIGN,
    Leg,
    Wallet,
    format_main_wallet_alias,
    get_wallet_key,
    normalize_wallet_reference,
)


def build_description_data(description: str | None) -> Private | None:
    """Return the private event data that holds `description`, or None if it is empty."""
    return {"description": description} if description else None


class Parties(Protocol):
    receiver_email: str | None
    receiver_wallet_id: Id | None
    sender_wallet_id: Id | None


def normalize_parties(parties: Parties) -> None:
    """Require exactly one receiver field in `parties`, and normalize its fields in place."""
    if (parties.receiver_email is None) == (parties.receiver_wallet_id is None):
        raise ValueError("give either receiverEmail or receiverWalletId")
    if parties.receiver_email is not None:
        parties.receiver_email = fields.email(parties.receiver_email, "receiverEmail")
    parties.receiver_wallet_id = parties.receiver_wallet_id and normalize_wallet_reference(
        parties.receiver_wallet_id, "receiverWalletId"
    )
    parties.sender_wallet_id = parties.sender_wallet_id and normalize_wallet_reference(
        parties.sender_wallet_id, "senderWalletId"
    )


def resolve_sender_wallet(
    unit_of_work: UnitOfWork, wallet_id: Id | None, currency: str, field: str = "senderWalletId"
) -> Wallet:
    """Return the wallet to debit. A service may use any wallet, a user only their own."""
    actor = unit_of_work.actor
    if wallet_id is None:
        if actor.role is Role.SERVICE:
            raise InvalidInputError.for_field(field, "is required with a service key")
        if wallet := unit_of_work.find(Wallet, format_main_wallet_alias(actor.id, currency)):
            return wallet
        raise NotFoundError(
            f"you have no wallet in {currency}",
            field="currency",
            details={"resource": "wallet", "currency": currency},
        )
    wallet = get_wallet(unit_of_work, wallet_id, field)
    if actor.role is not Role.SERVICE:
        if wallet.owner != actor.id:
            raise make_not_found_error(Wallet, wallet_id).with_field(field)
        if CREDIT_SIGN[wallet.kind] < 0:  # A debit raises its balance, so no limit would stop them.
            raise InvalidInputError.for_field(
                field, f"is an {wallet.kind} wallet, which cannot send money"
            )
    return require_currency(wallet, currency, field)


def resolve_receiver_wallet(
    unit_of_work: UnitOfWork, wallet_id: Id | None, email: str | None, currency: str
) -> Wallet:
    """Return the wallet to credit: `wallet_id`, or else the main wallet of `email`'s user."""
    if wallet_id is None:
        with suppress(NotFoundError):  # One message for both cases prevents account enumeration.
            user = get_user_by_verified_email(unit_of_work, email or "", "receiverEmail")
            return unit_of_work.get(Wallet, format_main_wallet_alias(user.id, currency))
        raise NotFoundError.for_field(
            "receiverEmail",
            f"is not the verified address of anyone with a wallet in {currency}",
            {"currency": currency},
        )
    wallet = get_wallet(unit_of_work, wallet_id, "receiverWalletId")
    if CREDIT_SIGN[wallet.kind] < 0 and unit_of_work.actor.role is not Role.SERVICE:
        # Only the operator can say that money left the bank.
        raise make_not_found_error(Wallet, wallet_id).with_field("receiverWalletId")
    return require_currency(wallet, currency, "receiverWalletId")


class Transfer(Command):
    """The sender pays the fee on top of the amount."""

    amount: fields.Amount
    currency: fields.Currency
    receiver_email: fields.Email | None = None
    receiver_wallet_id: WalletReference | None = None
    sender_wallet_id: WalletReference | None = None
    description: fields.Text | None = None
    expected_fee: fields.Amount | None = None
    """With it, the transfer is refused if the fee is any other."""

    def __post_init__(self) -> None:
        normalize_parties(self)
        self.currency = fields.currency(self.currency)

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        yield (asset_key := derive_asset_id(self.currency))
        sender_key = (
            get_wallet_key(self.sender_wallet_id)
            if self.sender_wallet_id
            else format_main_wallet_alias(actor.id, self.currency)
        )
        yield sender_key
        if self.receiver_wallet_id:
            yield get_wallet_key(self.receiver_wallet_id)
        elif receiver := ledger_state.find(User, format_email_alias(self.receiver_email or "")):
            yield format_main_wallet_alias(receiver.id, self.currency)
        asset = ledger_state.states.get(asset_key)  # Unlike `find`, it never waits for a fetch.
        if type(asset) is Asset:
            for policy in ledger_state.get_policies(PaymentPolicy):
                yield from policy.get_prefetch_keys(ledger_state, asset, sender_key)

    def decide(self, unit_of_work: UnitOfWork) -> None:
        try:
            posted = build_transfer(unit_of_work, Kind.TRANSFER, self.authorize_legs(unit_of_work))
            unit_of_work.start(posted, build_description_data(self.description))
        except (InsufficientFundsError, KycRequiredError) as error:
            raise error.with_field("amount") from None

    def authorize_legs(self, unit_of_work: UnitOfWork) -> list[Leg]:
        """Authorize the payment, and return the sender's, the receiver's and any fee's leg."""
        sender = resolve_sender_wallet(unit_of_work, self.sender_wallet_id, self.currency)
        asset = unit_of_work.get(Asset, derive_asset_id(self.currency))
        amount = asset.unit.to_minor(self.amount)
        authorize_payment(unit_of_work, sender.owner, asset, amount)
        receiver = resolve_receiver_wallet(
            unit_of_work, self.receiver_wallet_id, self.receiver_email, self.currency
        )
        if receiver is sender:
            raise InvalidInputError(
                "the receiver is the sender's own wallet",
                field="receiverWalletId" if self.receiver_wallet_id else "receiverEmail",
            )
        fee = asset.fee.compute_minor(amount) if asset.fee else 0
        expected_fee = self.expected_fee
        if expected_fee is not None and fee != asset.unit.to_minor(
            expected_fee, "expectedFee", zero=True
        ):
            raise ConflictError(
                f"the fee is now {asset.unit.describe(fee)}, so nothing was sent",
                field="expectedFee",
                details={"fee": asset.unit.to_major(fee), "currency": asset.unit.code},
            )
        legs = [(sender, -amount - fee), (receiver, amount)]
        if asset.fee and fee:
            legs.append((unit_of_work.get(Wallet, asset.fee.wallet), fee))
        return legs
