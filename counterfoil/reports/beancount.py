"""The ledger in Beancount's format, with balance assertions for its checker to verify."""

import re
import unicodedata
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

import msgspec

from counterfoil.domain.model import Id, RecordedEvent, Time
from counterfoil.domain.money import Unit
from counterfoil.domain.transfer import TransferPosted
from counterfoil.domain.wallet import Wallet, WalletType
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.reporting import Reporting

_ROOTS = {
    WalletType.ASSET: "Assets",
    WalletType.LIABILITY: "Liabilities",
    WalletType.EQUITY: "Equity",
    WalletType.INCOME: "Income",
    WalletType.EXPENSE: "Expenses",
}
_is_commodity = re.compile(r"(?!(TRUE|FALSE|NULL)$)[A-Z].*[A-Z0-9]").fullmatch


@dataclass(frozen=True)
class BeancountExport:
    """Needs `BALANCES` and `HISTORY` to be current."""

    snapshots: SnapshotRepository
    reporting: Reporting

    async def stream_chunks(self, at: Time) -> AsyncIterator[bytes]:
        """Stream the ledger as of `at`. Beancount sorts by date, so `open` can come last."""
        span, nets = await self.reporting.fetch_nets_as_of(at)
        wallets = [wallet for wallet, _ in nets]
        accounts = build_account_names(wallets)
        units = {code: await self.snapshots.fetch_unit(code) for code in {w.asset for w in wallets}}
        days = {wallet.opened_at[:10] for wallet in wallets}
        async for recorded_events in self.reporting.iterate_transactions(span):
            days.update(map(_get_effective_date, recorded_events))
            yield _encode_lines(
                line
                for recorded_event in recorded_events
                for line in _format_transaction(recorded_event, accounts, units)
            )
        if days:
            yield _encode_lines(
                line
                for w in wallets
                for line in _format_open_directive(w, accounts[w.id], min(days))
            )
            yield _encode_lines(_format_balance_assertions(nets, accounts, units, max(days)))


def build_account_names(wallets: Iterable[Wallet]) -> dict[Id, str]:
    """Map wallet ids to account names. On a name collision, the later wallet's id is appended."""
    names: dict[str, Id] = {}
    for wallet in wallets:
        root, parts = (
            _ROOTS[wallet.kind],
            [_sanitize_account_component(part) for part in wallet.name.split(":")],
        )
        name = ":".join(parts if parts[0] == root and parts[1:] else [root, *parts])
        while name in names:
            name += f"-{wallet.id}"
        names[name] = wallet.id
    return {wallet: name for name, wallet in names.items()}


def _sanitize_account_component(text: str) -> str:
    ascii_text = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    part = "-".join(re.findall("[A-Za-z0-9]+", ascii_text)) or "X"
    return part[0].upper() + part[1:]


def _format_transaction(
    recorded_event: RecordedEvent[Any], accounts: Mapping[Id, str], units: Mapping[str, Unit]
) -> Iterator[str]:
    posted: TransferPosted = recorded_event.event
    description = (recorded_event.private or {}).get("description")
    yield f"{_get_effective_date(recorded_event)} * {_quote_string(description or posted.kind)}"
    yield f'  id: "{recorded_event.stream}"'
    if posted.reference:
        yield f"  reference: {_quote_string(posted.reference)}"
    if posted.metadata:
        yield f"  metadata: {_quote_string(msgspec.json.encode(posted.metadata).decode())}"
    for posting in posted.postings:
        amount = units[posting.asset].to_major(-int(posting.amount))  # Debits are positive.
        yield f"  {accounts[posting.wallet]}  {amount} {_format_commodity(posting.asset)}"
    yield ""


def _format_open_directive(wallet: Wallet, account: str, day: str) -> Iterator[str]:
    yield f"{day} open {account} {_format_commodity(wallet.asset)}"
    yield f'  id: "{wallet.id}"'
    yield f"  name: {_quote_string(wallet.name)}"


def _format_balance_assertions(
    nets: list[tuple[Wallet, int]], accounts: Mapping[Id, str], units: Mapping[str, Unit], day: str
) -> Iterator[str]:
    """Yield balance assertions. Each applies at the start of its day and includes subaccounts."""
    sums: Counter[tuple[str, str]] = Counter()
    for wallet, net in nets:
        name = accounts[wallet.id]
        while name:
            sums[name, wallet.asset] -= net
            name = name.rpartition(":")[0]
    next_day = date.fromisoformat(day) + timedelta(days=1)
    for wallet, _ in nets:
        name = accounts[wallet.id]
        amount = units[wallet.asset].to_major(sums[name, wallet.asset])
        yield f"{next_day} balance {name} {amount} ~ 0 {_format_commodity(wallet.asset)}"


def _get_effective_date(recorded_event: RecordedEvent[Any]) -> str:
    return str(recorded_event.event.effective_at or recorded_event.at)[:10]


def _format_commodity(code: str) -> str:
    """Return a valid commodity name. Asset codes have no apostrophe, so escaping cannot collide."""
    return code if _is_commodity(code) else f"X'{code}'X"


def _quote_string(text: str) -> str:
    one_line = re.sub(r"[\x00-\x1f]+", " ", text)
    return '"' + one_line.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _encode_lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()
