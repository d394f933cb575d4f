"""Periods and reports."""

from datetime import datetime

import msgspec

from counterfoil.commands.accounting.periods import ClosePeriod
from counterfoil.domain import ledger
from counterfoil.library.arguments import (
    Arguments,
    Timestamp,
    parse_arguments,
)
from counterfoil.library.methods.base import BaseLedger
from counterfoil.library.results import (
    Statement,
    TrialBalance,
    convert_view,
)
from counterfoil.projections.balances import BALANCES
from counterfoil.projections.history import HISTORY
from counterfoil.queries.verification import fetch_ledger_state
from counterfoil.reports import formats
from counterfoil.reports.statement import StatementReport
from counterfoil.reports.trial_balance import TrialBalanceReport


class ReportMethods(BaseLedger):
    async def close_period(
        self, through: Timestamp, *, idempotency_key: str | None = None
    ) -> datetime:
        """Permanently refuse entries dated at or before `through`. Return it as a `datetime`."""
        command = parse_arguments(ClosePeriod, through=through)
        async with self._begin_call():
            result = await self._execute(command, idempotency_key, "close_period", command)
        return convert_view(result.state(ledger.Ledger).closed_through, datetime)

    async def get_closed_through(self) -> datetime | None:
        """Return the end of the closed period, or None if no period is closed."""
        async with self._begin_call() as container:
            timestamp = (await fetch_ledger_state(container.snapshots)).closed_through
        return None if timestamp is None else convert_view(timestamp, datetime)

    async def get_trial_balance(self, *, as_of: Timestamp | None = None) -> TrialBalance:
        """Return every wallet's balance, with sums by name prefix and by currency."""
        timestamp = formats.parse_as_of(parse_arguments(Arguments, as_of=as_of).as_of)
        async with self._begin_call(BALANCES, HISTORY) as container:
            return convert_view(
                await container.get(TrialBalanceReport).fetch_trial_balance(timestamp), TrialBalance
            )

    async def get_statement(
        self, wallet_id: str, *, start: Timestamp | None = None, end: Timestamp | None = None
    ) -> Statement:
        """Return a wallet's movements from `start` to `end` inclusive, with running balances."""
        bounds = parse_arguments(Arguments, start=start, end=end)
        first, last = formats.parse_period(bounds.start, bounds.end)
        async with self._begin_call(HISTORY) as container:
            state = await self._fetch_wallet(wallet_id)
            chunks = [
                chunk
                async for chunk in container.get(StatementReport).stream_chunks(
                    state, first, last, "json"
                )
            ]
        return msgspec.json.decode(b"".join(chunks), type=Statement)
