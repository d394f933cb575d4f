"""The Python API. `Ledger` derives its blocking methods from `AsyncLedger`."""

from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain.model import Aggregate
from counterfoil.library.arguments import (
    parse_id,
    parse_value,
)
from counterfoil.library.methods.assets import AssetMethods
from counterfoil.library.methods.configuration import ConfigurationMethods
from counterfoil.library.methods.holds import HoldMethods
from counterfoil.library.methods.log import LogMethods
from counterfoil.library.methods.reports import ReportMethods
from counterfoil.library.methods.transactions import TransactionMethods
from counterfoil.library.methods.wallets import WalletMethods


class AsyncLedger(
    AssetMethods,
    ConfigurationMethods,
    WalletMethods,
    TransactionMethods,
    HoldMethods,
    ReportMethods,
    LogMethods,
):
    """A ledger in this process, with the rights of a service key. Use it on one event loop.

    A refused call raises a `DomainError`. A write that is repeated with its `idempotency_key`
    returns the first result and writes nothing. Concurrent writes share commits.
    """

    async def execute(
        self, command: Command, *, idempotency_key: str | None = None
    ) -> CommandResult:
        """Validate and execute a feature's command. The result has the events that it recorded."""
        command = parse_value(type(command), command)
        async with self._begin_call():
            return await self._execute(
                command, idempotency_key, "execute", type(command).__name__, command
            )

    async def get_aggregate[A: Aggregate](self, aggregate_type: type[A], aggregate_id: str) -> A:
        """Return the current state of a feature's aggregate, or raise `NotFoundError`."""
        aggregate_id = parse_id(aggregate_id, "aggregate_id")
        async with self._begin_call():
            return await self._aggregates.fetch_state(aggregate_type, aggregate_id)
