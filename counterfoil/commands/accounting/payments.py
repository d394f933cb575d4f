"""Authorizes a new payment."""

from counterfoil.commands.write_path.unit_of_work import UnitOfWork
from counterfoil.domain.asset import Asset
from counterfoil.domain.compliance import PaymentPolicy, check_party
from counterfoil.domain.model import Id
from counterfoil.domain.user import User


def authorize_payment(
    unit_of_work: UnitOfWork, payer_id: Id | None, asset: Asset, amount_minor: int
) -> None:
    """Raise unless `payer_id` may pay, and record the events that each `PaymentPolicy` returns.

    Call it once per payment, before recording the payment's own events.
    `payer_id` is None for an operator's wallet, which passes.
    """
    if payer_id is None:
        return
    check_party(unit_of_work, payer_id, asset, 0)
    payer = unit_of_work.get(User, payer_id)
    for policy in unit_of_work.catalog.get_policies(PaymentPolicy):
        events = policy.authorize_payment(unit_of_work, payer, asset, amount_minor, unit_of_work.at)
        for stream, event in events.items():
            unit_of_work.extend(stream, event)
