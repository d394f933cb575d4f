"""Compares read models with a replay of the log, without locking or changing them."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack

from psycopg import Connection, ProgrammingError
from psycopg.sql import SQL, Identifier

from counterfoil.audit.note import VerificationError
from counterfoil.infra.store.log import PAGE_RECORDS, LogTail
from counterfoil.infra.store.postgres import Datastore, Row
from counterfoil.projections.projection import Projection
from counterfoil.projections.projector import Page

_POSITION = "SELECT notification_id FROM counterfoil_tracking WHERE application_name = %s"
_TABLES = "SELECT relname FROM pg_class WHERE relnamespace = pg_my_temp_schema() AND relkind = 'r'"
_DIFFERENCE = SQL("SELECT to_json(extra)::text FROM (TABLE {} EXCEPT ALL TABLE {}) extra LIMIT 1")


def compare_projections(
    datastore: Datastore,
    tail: LogTail,
    projections: Sequence[Projection],
    progress: Callable[[int], None],
) -> None:
    """Rebuild `projections` in temporary tables. Raise `VerificationError` if any row differs.

    They share one pass over the log. Each then reads its last page in a transaction.
    """

    def project_range(copies: Sequence[_TemporaryCopy], after: int, until: int) -> int:
        for records in tail.iterate_record_pages(after, until):
            page = Page(records, tail.catalog)
            for copy in copies:
                copy.apply(page)
            progress(page.end)
        return until

    with ExitStack() as stack:
        copies = [
            _TemporaryCopy(stack.enter_context(datastore.connect()), projection)
            for projection in projections
        ]
        shared_position = project_range(
            copies, 0, min(copy.fetch_live_position(tail) for copy in copies)
        )
        for copy in copies:
            copy_position = shared_position
            while (live_position := copy.fetch_live_position(tail)) - copy_position > PAGE_RECORDS:
                copy_position = project_range([copy], copy_position, live_position)
            with copy.connection.transaction():
                project_range([copy], copy_position, copy.fetch_live_position(tail))
                for (table,) in copy.connection.execute(_TABLES).fetchall():
                    _compare_table(copy.connection, copy.projection, table)


class _TemporaryCopy:
    """A read model in temporary tables, which take precedence for unqualified names."""

    def __init__(self, connection: Connection[Row], projection: Projection) -> None:
        self.connection, self.projection = connection, projection
        connection.execute("SET temp_buffers = '128MB'")
        with connection.transaction():
            connection.execute("SET LOCAL search_path = pg_temp")
            connection.execute(projection.tables)

    def fetch_live_position(self, tail: LogTail) -> int:
        """Return the live read model's position. Raise `VerificationError` if past the head."""
        [(position,)] = self.connection.execute(_POSITION, [self.projection.schema])
        if position > tail.fetch_head().position:
            name = self.projection.name
            raise VerificationError(f"the {name} read model claims to be past the log's end")
        return int(position)

    def apply(self, page: Page) -> None:
        if events := page.decode_events({event.topic for event in self.projection.events}):
            self.projection.apply(self.connection.cursor(), events)


def _compare_table(connection: Connection[Row], projection: Projection, table: str) -> None:
    """Raise `VerificationError` if the live `table` differs from its temporary copy."""
    live_table, rebuilt_table = Identifier(projection.schema, table), Identifier("pg_temp", table)
    message = f"the {projection.name} read model is not what the log makes it: its table {table}"
    for tables, verb in (
        ((live_table, rebuilt_table), "holds"),
        ((rebuilt_table, live_table), "lacks"),
    ):
        try:
            row = connection.execute(_DIFFERENCE.format(*tables)).fetchone()
        except ProgrammingError as error:
            raise VerificationError(
                f"{message} cannot be compared ({error.diag.message_primary})"
            ) from None
        if row:
            raise VerificationError(f"{message} {verb} the row {row[0][:300]}")
