"""The wallets that a hold involves: those that it reserves funds in, and those in its plan."""

from collections.abc import Iterator

from counterfoil.domain.hold import Hold
from counterfoil.domain.model import LedgerState
from counterfoil.domain.splitting import resolve_wallet_key
from counterfoil.domain.template import get_definition
from counterfoil.domain.wallet import Wallet, parse_wallet_alias


def is_hold_in_prefix(ledger_state: LedgerState, hold: Hold, prefix: str) -> bool:
    """Return whether the name of every wallet of `hold` starts with `prefix`."""
    for key in _iterate_wallet_keys(ledger_state, hold):
        name = parse_wallet_alias(key) or ledger_state.get(Wallet, key).name
        if not name.startswith(prefix):
            return False
    return True


def _iterate_wallet_keys(ledger_state: LedgerState, hold: Hold) -> Iterator[str]:
    yield from hold.reserved_minor
    if hold.plan:
        use = hold.plan.template
        movements = get_definition(ledger_state, use).movements if use else hold.plan.movements
        for movement in movements or ():
            for part in movement.sources + movement.targets:
                yield resolve_wallet_key(part.wallet, use.parameters if use else None)
