"""The checks on a party to a payment: their status, and the features' payment policies."""

from collections.abc import Iterable, Mapping

from counterfoil.domain.asset import Asset
from counterfoil.domain.errors import WalletFrozenError
from counterfoil.domain.model import Event, Id, LedgerState, Time
from counterfoil.domain.user import User, check_active


class PaymentPolicy:
    """Restricts what a user may pay. It runs on every transfer, and must do no I/O."""

    def check_amount(self, payer: User, asset: Asset, amount_minor: int) -> None:
        """Raise `DomainError` if `payer` may not pay `amount_minor`, ignoring earlier payments."""

    def authorize_payment(
        self, ledger_state: LedgerState, payer: User, asset: Asset, amount_minor: int, now: Time
    ) -> Mapping[Id, Event]:
        """Return the events to record before a new payment, by stream id, or raise to refuse it."""
        self.check_amount(payer, asset, amount_minor)
        return {}

    def get_prefetch_keys(
        self, ledger_state: LedgerState, asset: Asset, sender_wallet_key: str
    ) -> Iterable[str]:
        """Return the keys that `authorize_payment` will read for a transfer from that wallet."""
        return ()


def check_party(
    ledger_state: LedgerState, user_id: Id | None, asset: Asset, amount_minor: int
) -> None:
    """Raise if `user_id` is suspended or blocked, or a policy refuses `amount_minor`.

    `amount_minor` is zero for a receiver. `user_id` is None for an operator's wallet, which passes.
    Earlier payments are not counted: use `authorize_payment` for a new payment.
    """
    if user_id is None:
        return
    user = ledger_state.get(User, user_id)
    check_active(user)
    if user.blocked:  # The message must not disclose the sanctions block.
        raise WalletFrozenError("this account's wallets are frozen")
    if amount_minor:
        for policy in ledger_state.get_policies(PaymentPolicy):
            policy.check_amount(user, asset, amount_minor)
