"""The authority of a service key over work that runs after its request."""

from counterfoil.domain.errors import ForbiddenError
from counterfoil.domain.model import Id, LedgerState
from counterfoil.domain.service import Limits, Scope, Service, format_key_alias
from counterfoil.domain.user import Actor


def find_key_limits(ledger_state: LedgerState, key_id: Id) -> Limits | None:
    """Return the restrictions of the service key `key_id`, or None if it is revoked."""
    service = ledger_state.find(Service, format_key_alias(key_id))
    return service.keys[key_id].limits if service else None


def require_unrestricted_write_key(ledger_state: LedgerState, actor: Actor) -> None:
    """Raise unless `actor` is the operator, or its key may write and is limited only by scopes."""
    if actor.key is None and not actor.is_user:
        return
    limits = find_key_limits(ledger_state, actor.key) if actor.key else None
    if not limits or Scope.WRITE not in limits.scopes or limits != Limits(scopes=limits.scopes):
        raise ForbiddenError(
            "this needs a key with the scope write and no restriction, such as a prefix or expiry"
        )
