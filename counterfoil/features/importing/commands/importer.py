"""Imports a file: all of it is read, matched and dry-run before any of it is posted."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from datetime import datetime
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

from msgspec import Struct

from counterfoil.commands.write_path.batch import (
    CommandEnvelope,
    CommandResult,
    Failure,
    Submission,
)
from counterfoil.commands.write_path.idempotency import IdempotencyKey
from counterfoil.commands.write_path.writer import Writer
from counterfoil.domain.errors import ConflictError, DomainError
from counterfoil.domain.user import Actor
from counterfoil.features.importing.commands.backfill import SignatureBackfill
from counterfoil.features.importing.commands.columns import SHAPES
from counterfoil.features.importing.commands.history import ImportHistory
from counterfoil.features.importing.commands.options import ImportOptions, Overlap
from counterfoil.features.importing.commands.overlap import OverlapMatcher, Status
from counterfoil.features.importing.commands.reading import Reader
from counterfoil.features.importing.commands.rehearsal import ImportDryRun
from counterfoil.features.importing.commands.signatures import TransactionHasher
from counterfoil.features.importing.commands.spool import Page, Spool
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.store.postgres import Database
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.infra.tabular import ColumnReport, Table

SHORT_PAGE_LINES = 2_000
"""The number of lines that are dry-run, or committed, before yielding to other requests."""
LONG_PAGE_LINES = 20_000
"""As in the largest batch of transfers. Quicker, for a process with nothing else to serve."""

_DUPLICATE_MESSAGE = (
    "another file has imported a transaction with the same wallets, amounts and date. Give"
    " --overlap skip (overlap=skip in the API) if it is the same one, or the option label=NAME"
    " if this file's are all new"
)
_CHANGED_MESSAGE = (
    "another file has imported this transaction with a different amount, date, wallet or"
    " reference. Give --overlap skip-changed (overlap=skip-changed in the API) to keep that one,"
    " or --overlap post-changed if this one is new or that one has been reversed"
)
_ERROR_MESSAGES_BY_OVERLAP: dict[Overlap, dict[int, str]] = {
    "refuse": {Status.DUPLICATE: _DUPLICATE_MESSAGE, Status.CHANGED: _CHANGED_MESSAGE},
    "skip": {Status.CHANGED: _CHANGED_MESSAGE},
}

ProgressCallback = Callable[[float], None]
"""Receives the completed fraction, from 0 to 1, between commits. It may raise to stop."""


class ImportReport(Struct, rename="camel"):
    """After a dry run, `posted` and the rest say what would be done."""

    dry_run: bool
    transactions: int
    posted: int
    already_imported: int
    wallets_opened: int
    totals: dict[str, str]
    ignored_columns: list[str]
    changed: int
    skipped_rows: int
    wallet_types: dict[str, int]
    columns: list[ColumnReport]


class Importer:
    def __init__(
        self, writer: Writer, snapshots: SnapshotRepository, database: Database, keyring: Keyring
    ) -> None:
        self._writer = writer
        self._snapshots = snapshots
        self._database = database
        self._keyring = keyring
        self._history = ImportHistory(database)
        self._backfill = SignatureBackfill(database, snapshots, self._history, keyring)

    async def run(
        self,
        actor: Actor,
        path: Path,
        options: ImportOptions,
        progress: ProgressCallback = lambda _: None,
        page_lines: int = SHORT_PAGE_LINES,
        on_commit: Callable[[int], None] = lambda _: None,
    ) -> ImportReport:
        """Validate and import the CSV at `path`. `on_commit` gets each commit's posted count."""
        now: datetime = (await self._database.fetch_rows("SELECT counterfoil_now()"))[0][0]
        table = await asyncio.to_thread(Table, path, options, *SHAPES)
        reader = await asyncio.to_thread(Reader, table, now, options)
        hasher = TransactionHasher(self._keyring, options.label or "")
        matcher = OverlapMatcher(self._history, self._snapshots, hasher)
        dry_run = ImportDryRun(self._snapshots, table, actor, now)
        heartbeat = partial(progress, 0)
        with TemporaryFile() as file:
            spool = Spool(file, hasher)
            await asyncio.to_thread(spool.fill, reader, page_lines, heartbeat)
            async with nullcontext() if options.dry_run else self._history.acquire_lock(heartbeat):
                await self._backfill.ensure_complete(heartbeat)
                await matcher.match_file(spool, heartbeat)
                _check_overlap(spool, matcher.statuses, table, options.overlap)
                changed_count = matcher.statuses.count(Status.CHANGED)
                if options.overlap == "post-changed":
                    matcher.mark_changed_as_new()
                posted_count = matcher.statuses.count(Status.NEW)
                if posted_count:
                    for fraction, page, _ in _select_new(spool, matcher.statuses):
                        await dry_run.run(page.values())
                        progress(fraction / (1 if options.dry_run else 3))
                    table.check()
                if posted_count and not options.dry_run:
                    posted_count = await self._post_transactions(
                        spool, matcher, actor, progress, on_commit
                    )
        return ImportReport(
            dry_run=options.dry_run,
            transactions=spool.count,
            posted=posted_count,
            already_imported=spool.count - posted_count,
            wallets_opened=dry_run.opened_counts_by_type.total(),
            totals=dry_run.format_totals(),
            ignored_columns=table.ignored,
            changed=changed_count,
            skipped_rows=reader.skipped_row_count + len(table.summary_rows),
            wallet_types=dict(dry_run.opened_counts_by_type),
            columns=table.describe_columns(),
        )

    async def _post_transactions(
        self,
        spool: Spool,
        matcher: OverlapMatcher,
        actor: Actor,
        progress: ProgressCallback,
        on_commit: Callable[[int], None],
    ) -> int:
        """Post the new transactions. Each page commits atomically, so a rerun can resume."""
        posted_count, fingerprint = 0, spool.fingerprint
        for fraction, page, indexes in _select_new(spool, matcher.statuses):
            await matcher.save_signatures(page, indexes)
            envelopes = [
                CommandEnvelope(command, IdempotencyKey(key, fingerprint, False))
                for key, command in page.items()
            ]
            (group_result,) = await self._writer.submit(Submission(actor, [envelopes]))
            if isinstance(group_result, Failure):
                row = list(page.values())[group_result.index].lines[0].row
                raise _explain_failure(group_result.error, row, posted_count)
            commit_count = sum(type(result) is CommandResult for result in group_result)
            posted_count += commit_count
            on_commit(commit_count)
            progress((1 + 2 * fraction) / 3)
        return posted_count


def _select_new(spool: Spool, statuses: bytearray) -> Iterator[tuple[float, Page, list[int]]]:
    """Yield the completed fraction, each page's NEW transactions, and their indexes in the file."""
    end_index = 0
    for page in spool:
        start_index, end_index = end_index, end_index + len(page)
        indexes = [index for index in range(start_index, end_index) if not statuses[index]]
        if len(indexes) < len(page):
            items = list(page.items())
            page = dict(items[index - start_index] for index in indexes)
        if page:
            yield end_index / spool.count, page, indexes


def _check_overlap(spool: Spool, statuses: bytearray, table: Table, overlap: Overlap) -> None:
    """Raise a fault for each DUPLICATE or CHANGED transaction that `overlap` rejects."""
    messages = _ERROR_MESSAGES_BY_OVERLAP.get(overlap, {})
    if any(status in statuses for status in messages):
        transactions = (transaction for page in spool for transaction in page.values())
        for transaction, status in zip(transactions, statuses, strict=True):
            if status in messages:
                table.record_fault(transaction.lines[0].row, None, messages[status])
        table.check()


def _explain_failure(error: Exception, row: int, posted_count: int) -> Exception:
    if not isinstance(error, DomainError):
        return error
    return ConflictError(
        f"the ledger changed during the import, and now rejects row {row}: {error}."
        f" {posted_count:,} transactions were posted. Import the same file again for the rest"
    )
