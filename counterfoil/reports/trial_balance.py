"""The trial balance at an effective time."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

import msgspec

from counterfoil.domain.model import Time
from counterfoil.domain.trial_balance import NetBalance, TrialBalance, build_trial_balance
from counterfoil.infra.csv_writer import encode_csv_rows
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.reporting import Reporting
from counterfoil.reports.formats import Format

_HEADER = ["line", "name", "currency", "debit", "credit", "type", "walletId"]


@dataclass(frozen=True)
class TrialBalanceReport:
    """Needs `BALANCES` and `HISTORY` to be current."""

    snapshots: SnapshotRepository
    reporting: Reporting

    async def fetch_trial_balance(self, at: Time) -> TrialBalance:
        """Return the trial balance as of `at`. Omit later wallets with no backdated balance."""
        _, nets = await self.reporting.fetch_nets_as_of(at)
        standings = [
            NetBalance(wallet.id, wallet.name, wallet.asset, wallet.kind, net)
            for wallet, net in nets
            if net or wallet.opened_at <= at
        ]
        units = {
            code: await self.snapshots.fetch_unit(code) for code in {s.asset for s in standings}
        }
        return build_trial_balance(standings, units)

    async def stream_chunks(self, at: Time, output_format: Format) -> AsyncIterator[bytes]:
        report = await self.fetch_trial_balance(at)
        if output_format == "json":
            yield msgspec.json.encode(report)
            return
        yield encode_csv_rows([_HEADER])
        yield encode_csv_rows(
            ("wallet", w.name, w.currency, w.debit, w.credit, w.type, w.wallet_id)
            for w in report.wallets
        )
        for line, sums in (("roll-up", report.roll_ups), ("total", report.totals)):
            yield encode_csv_rows(
                (line, s.prefix, s.currency, s.debit, s.credit, None, None) for s in sums
            )
