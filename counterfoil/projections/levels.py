"""One level of the wallet name hierarchy, with each subtree summed in SQL."""

from msgspec import Struct

from counterfoil.domain.model import Id
from counterfoil.infra.store.postgres import Database
from counterfoil.projections.balances import BALANCES
from counterfoil.projections.history import NET, Span

_CURRENT_NET = f"""
coalesce(credits - debits, 0) AS net
FROM {BALANCES.schema}.wallets LEFT JOIN {BALANCES.schema}.balances USING (id)
"""
_PAST_NET = f"{NET.format('<=')} AS net FROM {BALANCES.schema}.wallets"

# MATERIALIZED, or each wallet's net would be looked up once for each side.
_LEVEL = """
WITH leaves AS MATERIALIZED (
    SELECT id, asset, substr(name, length(%(prefix)s::text) + 1) AS rest, {}
    WHERE name ^@ %(prefix)s::text AND asset = coalesce(%(asset)s::text, asset)
), branches AS (
    SELECT CASE strpos(rest, ':') WHEN 0 THEN rest ELSE left(rest, strpos(rest, ':')) END AS part,
        asset, min(CASE strpos(rest, ':') WHEN 0 THEN id::text END) AS wallet, count(*) AS wallets,
        sum(greatest(-net, 0)) AS debit, sum(greatest(net, 0)) AS credit
    FROM leaves GROUP BY 1, 2
)
(SELECT NULL, asset, NULL, sum(wallets), sum(debit), sum(credit) FROM branches GROUP BY asset)
UNION ALL
(SELECT * FROM branches ORDER BY part, asset LIMIT %(limit)s OFFSET %(offset)s)
ORDER BY 1, 2
"""


class Branch(Struct, frozen=True):
    part: str | None
    """What follows the prefix. It ends in a colon unless it is a wallet. A total has none."""
    asset: str
    wallet: Id | None
    wallets: int
    debit_minor: int
    credit_minor: int


async def fetch_wallet_level(
    database: Database, prefix: str, asset: str | None, span: Span | None, rows: range
) -> list[Branch]:
    """Return the slice `rows` of the branches under `prefix`, then each asset's total.

    Balances are current, or as of the end of `span`.
    """
    parameters: dict[str, object] = {"prefix": prefix, "asset": asset}
    parameters |= {"offset": rows.start, "limit": len(rows)}
    if span:
        parameters |= span.build_parameters(at=span.last, entries=span.high)
    result_rows = await database.fetch_rows(
        _LEVEL.format(_PAST_NET if span else _CURRENT_NET), parameters, prepare=False
    )
    return [
        Branch(part, code, wallet, *map(int, sums)) for part, code, wallet, *sums in result_rows
    ]
