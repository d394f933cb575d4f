"""Dry-runs a file against a private copy of the ledger state, to find its errors."""

from collections import Counter
from collections.abc import Collection
from datetime import datetime

from counterfoil.commands.write_path.unit_of_work import (
    Cache,
    CacheMissError,
    IdGenerator,
    UnitOfWork,
)
from counterfoil.domain import errors
from counterfoil.domain.asset import get_unit
from counterfoil.domain.model import LedgerState
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.transfer import Kind, TransferPosted
from counterfoil.domain.user import Actor
from counterfoil.domain.wallet import Wallet, WalletOpened
from counterfoil.features.importing.commands.transaction import ImportTransaction
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.infra.tabular import Table


class ImportDryRun:
    def __init__(
        self, snapshots: SnapshotRepository, table: Table, actor: Actor, now: datetime
    ) -> None:
        self._fetch = snapshots.fetch
        self._table = table
        self._cache = Cache()
        self._unit_of_work_args = (
            self._cache,
            0,
            now,
            format_timestamp(now),
            IdGenerator(now),
            actor,
            snapshots.catalog,
        )
        self._totals_minor: Counter[str] = Counter()
        self.opened_counts_by_type: Counter[str] = Counter()

    def format_totals(self) -> dict[str, str]:
        """Return the total credits in each currency, which equal the debits."""
        ledger_state, totals = LedgerState(self._cache), sorted(self._totals_minor.items())
        return {
            code: get_unit(ledger_state, code).to_major(total_minor) for code, total_minor in totals
        }

    async def run(self, transactions: Collection[ImportTransaction]) -> None:
        """Apply `transactions` to the private state; accumulate totals and record faults."""
        wallets = {line.wallet for transaction in transactions for line in transaction.lines}
        await self._cache.load(wallets, self._fetch)
        for transaction in transactions:
            while key := self._try_transaction(transaction):
                await self._cache.load({key}, self._fetch)

    def _try_transaction(self, transaction: ImportTransaction) -> str | None:
        """Apply `transaction`, or record its error. On a cache miss, return the key to fetch."""
        unit_of_work = UnitOfWork(*self._unit_of_work_args)
        try:
            transaction.decide(unit_of_work)
        except CacheMissError as miss:
            unit_of_work.discard()
            return miss.key
        except errors.DomainError as error:
            self._record_fault(transaction, error, unit_of_work)
            unit_of_work.discard()
            return None
        for recorded in unit_of_work.recorded_events:
            if type(event := recorded.event) is TransferPosted:
                for posting in event.postings:
                    if posting.amount[0] != "-":
                        self._totals_minor[posting.asset] += int(posting.amount)
            elif type(event) is WalletOpened:
                self.opened_counts_by_type[event.type] += 1
        return None

    def _record_fault(
        self, transaction: ImportTransaction, error: errors.DomainError, ledger_state: LedgerState
    ) -> None:
        """Record `error` against the cell that caused it, with a wallet's name for its id."""
        message, line = str(error), transaction.lines[error.index or 0]
        wallet_id = error.details.get("walletId")
        for candidate in transaction.lines:
            if (wallet := ledger_state.find(Wallet, candidate.wallet)) and wallet.id == wallet_id:
                message, line = message.replace(wallet.id, wallet.name), candidate
                break
        if isinstance(error, errors.PeriodClosedError):
            column = "date"
        elif isinstance(error, errors.CurrencyMismatchError) or error.field == "currency":
            column = "currency"
        elif (
            isinstance(
                error, errors.NotFoundError | errors.WalletFrozenError | errors.ConflictError
            )
            or error.field == "type"
        ):
            is_transfer = transaction.kind is Kind.TRANSFER
            column = ("to" if line.credit else "from") if is_transfer else "wallet"
        elif self._table.has("debit"):
            column = "credit" if line.credit else "debit"
        else:
            column = "amount"
        if isinstance(error, errors.UnbalancedError) and transaction.kind is Kind.TRANSFER:
            column, message = "to", "the two wallets hold different currencies"
        self._table.record_fault(line.row, column, message)
