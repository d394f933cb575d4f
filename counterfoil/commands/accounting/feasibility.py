"""Checks a transaction that is posted later, when balances, freezes and limits will differ."""

from collections.abc import Sequence
from contextlib import suppress

from msgspec.structs import replace

from counterfoil.commands.accounting.chart import get_or_open_wallet
from counterfoil.commands.accounting.programs import require_conditions
from counterfoil.commands.accounting.transactions import PostTransaction
from counterfoil.commands.write_path.unit_of_work import UnitOfWork
from counterfoil.domain.errors import (
    ConditionFailedError,
    DomainError,
    InsufficientFundsError,
    LimitExceededError,
    WalletFrozenError,
)
from counterfoil.domain.money import CEILING_MINOR
from counterfoil.domain.movement import Movement
from counterfoil.domain.splitting import Splitter
from counterfoil.domain.template import TemplateUse
from counterfoil.domain.wallet import Wallet, check_wallet_usable

_TRANSIENT_ERRORS = (
    ConditionFailedError,
    InsufficientFundsError,
    LimitExceededError,
    WalletFrozenError,
)


def check_feasibility(unit_of_work: UnitOfWork, transaction: PostTransaction) -> None:
    """Raise if `transaction` would be refused at any balances. Record nothing."""
    with unit_of_work.begin_dry_run() as dry_run:
        if transaction.entries:
            with suppress(*_TRANSIENT_ERRORS):
                transaction.decide(dry_run)
        elif transaction.movements:
            _check_movements(dry_run, transaction.movements)
        else:
            definition, use = transaction.bind_template(dry_run)
            try:
                _check_movements(dry_run, definition.movements, use)
                for condition in definition.conditions:
                    with suppress(ConditionFailedError):
                        require_conditions(dry_run, [condition], use)
            except DomainError as error:
                is_parameter_error = (error.field or "").startswith("parameters.")
                raise error.with_field(error.field if is_parameter_error else "template") from None
        for index, condition in enumerate(transaction.conditions or ()):
            try:
                with suppress(ConditionFailedError):
                    require_conditions(dry_run, [condition])
            except DomainError as error:
                field = (error.field or "").replace("[0]", f"[{index}]", 1)
                raise error.with_field(field) from None


def _check_movements(
    dry_run: UnitOfWork, movements: Sequence[Movement], use: TemplateUse | None = None
) -> None:
    """Split `movements` with the largest possible balances, so no shortfall hides an error."""

    def get_funded_wallet(key: str, currency: str) -> Wallet:
        wallet = get_or_open_wallet(dry_run, key, currency)
        with suppress(WalletFrozenError):
            check_wallet_usable(dry_run, wallet)
        return replace(wallet, balance_minor=CEILING_MINOR, held_minor=0)

    Splitter(dry_run, get_funded_wallet, use.parameters if use else None).apply_movements(movements)
