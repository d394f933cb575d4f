"""The balances of the wallets that match a name pattern or metadata, summed in SQL."""

from collections.abc import Mapping
from itertools import takewhile

from msgspec import Struct

from counterfoil.domain.errors import InvalidValueError
from counterfoil.domain.wallet import normalize_wallet_name
from counterfoil.infra.store.postgres import Database
from counterfoil.projections.balances import BALANCES, encode_metadata
from counterfoil.projections.history import NET, Span

WILDCARD = "*"

_CURRENT_AMOUNTS = f"""
coalesce(credits - debits, 0) AS net, coalesce(held, 0) AS held
FROM {BALANCES.schema}.wallets LEFT JOIN {BALANCES.schema}.balances USING (id)
"""
_PAST_AMOUNTS = f"""
{NET.format("<=")} AS net, (SELECT {NET.format("<=")} FROM (SELECT held_key AS id) AS label) AS held
FROM {BALANCES.schema}.wallets
"""
_SUMS = """
SELECT asset, count(*), max(credit_sign), sum(net), sum(held)
FROM (SELECT asset, credit_sign, {amounts} WHERE {conditions}) AS matches
GROUP BY asset ORDER BY asset
"""


class WalletFilter(Struct, frozen=True):
    """A wallet must satisfy every field that is set."""

    pattern: str | None = None
    """`*` matches one segment. As the last segment, it matches one or more."""
    metadata: Mapping[str, str] | None = None
    currency: str | None = None
    prefix: str | None = None


class BalanceSum(Struct, frozen=True):
    asset: str
    wallet_count: int
    credit_sign: int
    """-1 if every wallet is debit-normal, and otherwise 1."""
    net_minor: int
    """Credits minus debits."""
    held_minor: int


def _parse_pattern(pattern: str) -> list[str]:
    """Return the normalized segments of `pattern`. Raise if `*` is only part of a segment."""
    segments = normalize_wallet_name(pattern, "pattern").split(":")
    if any(WILDCARD in segment and segment != WILDCARD for segment in segments):
        raise InvalidValueError.for_field("pattern", "may have * only as a whole segment")
    return segments


def _build_conditions(wallet_filter: WalletFilter) -> dict[str, tuple[str, object]]:
    """Return, by parameter name, an SQL condition and the parameter's value."""
    conditions: dict[str, tuple[str, object]] = {
        name: (condition, value)
        for name, condition, value in (
            ("prefix", "name ^@ {}", wallet_filter.prefix),
            ("asset", "asset = {}", wallet_filter.currency),
            ("metadata", "metadata @> {}::jsonb", encode_metadata(wallet_filter.metadata)),
        )
        if value
    }
    if wallet_filter.pattern is None:
        return conditions
    segments = _parse_pattern(wallet_filter.pattern)
    root = list(takewhile(WILDCARD.__ne__, segments))
    conditions["root"] = "name ^@ {}", ":".join(root)  # It selects a range of the name index.
    for number, segment in enumerate(segments, 1):
        operator, value = ("<>", "") if segment == WILDCARD else ("=", segment)
        conditions[f"segment{number}"] = f"split_part(name, ':', {number}) {operator} {{}}", value
    if segments[-1] != WILDCARD:
        conditions["end"] = f"split_part(name, ':', {len(segments) + 1}) = {{}}", ""
    return conditions


async def fetch_balance_sums(
    database: Database, wallet_filter: WalletFilter, span: Span | None
) -> list[BalanceSum]:
    """Return one sum for each asset: current, or as of the end of `span`."""
    conditions = _build_conditions(wallet_filter)
    parameters = {name: value for name, (_, value) in conditions.items()}
    if span:
        parameters |= span.build_parameters(at=span.last, entries=span.high)
    clauses = [sql.format(f"%({name})s::text") for name, (sql, _) in conditions.items()]
    statement = _SUMS.format(
        amounts=_PAST_AMOUNTS if span else _CURRENT_AMOUNTS,
        conditions=" AND ".join(clauses) or "true",
    )
    rows = await database.fetch_rows(statement, parameters, prepare=False)
    return [BalanceSum(asset, *map(int, sums)) for asset, *sums in rows]
