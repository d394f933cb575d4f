"""Write restrictions for API keys that are limited to named templates. The default is to refuse."""

from collections.abc import Sequence

from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.asset import AssetRegistered
from counterfoil.domain.errors import (
    ConditionFailedError,
    ForbiddenError,
    InsufficientFundsError,
    LimitExceededError,
)
from counterfoil.domain.hold import Hold, HoldEvent
from counterfoil.domain.model import Event, RecordedEvent
from counterfoil.domain.transfer import TransferPosted
from counterfoil.domain.user import Actor
from counterfoil.domain.wallet import WalletOpened

_REDACTED_MESSAGES: dict[type[Exception], str] = {
    InsufficientFundsError: "the sources have insufficient funds",
    ConditionFailedError: "a condition of the template is false",
    LimitExceededError: "a velocity limit would be exceeded",
}
_PUBLIC_DETAILS = ("template", "templateField")


def check_template_command(unit_of_work: UnitOfWork, command: Command) -> None:
    """Raise `ForbiddenError` unless the actor may execute `command`, or replay its result.

    It runs before `decide`, whose errors could disclose a balance.
    """
    _check_template_name(unit_of_work.actor, command.find_template_name(unit_of_work))
    if field := command.find_balance_query():
        check_balance_query(unit_of_work.actor, field)


def check_balance_query(actor: Actor, field: str) -> None:
    """Raise `ForbiddenError` for `field` if `actor` has templates and lacks the scope `read`."""
    if actor.templates and not actor.may_read:
        raise ForbiddenError.for_field(
            field, "can disclose a balance, so a key with templates needs the scope read"
        )


def check_template_events(
    unit_of_work: UnitOfWork, recorded_events: Sequence[RecordedEvent[Event]]
) -> None:
    """Raise `ForbiddenError` unless each event follows from one of the actor's templates."""
    for recorded in recorded_events:
        match recorded.event:
            case TransferPosted(template=use):
                _check_template_name(unit_of_work.actor, use.name if use else None)
            case HoldEvent():
                hold = unit_of_work.get(Hold, recorded.stream)
                _check_template_name(unit_of_work.actor, hold.template_name)
            case WalletOpened(owner=None) | AssetRegistered():  # The chart opens it on first use.
                pass
            case Event(allowed_with_prefix=True):  # It changes no wallet.
                pass
            case event:
                raise ForbiddenError(f"a key with templates cannot record {event.topic}")


def _check_template_name(actor: Actor, name: str | None) -> None:
    assert actor.templates
    if name not in actor.templates:
        raise ForbiddenError(
            f"this key can write only from the templates {', '.join(actor.templates)}",
            details={"templates": list(actor.templates)},
        )


def redact_balances(error: Exception) -> None:
    """Remove from `error` the amounts from which a balance or a turnover follows."""
    if isinstance(error, InsufficientFundsError | ConditionFailedError | LimitExceededError):
        error.args = (_REDACTED_MESSAGES[type(error)],)
        error.details = {key: error.details[key] for key in _PUBLIC_DETAILS if key in error.details}
