"""Rebuilds the ledger state from the log alone."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import takewhile

from msgspec import Raw

from counterfoil.audit import record
from counterfoil.audit.chain import HashChain
from counterfoil.audit.record import LogIntegrityError, Record
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.errors import DomainError
from counterfoil.domain.ledger import FORMAT, LedgerOpened
from counterfoil.domain.model import Aggregate, Event, LedgerState, RecordedEvent, State, Time

PageReader = Callable[[], Iterable[Sequence[bytes]]]
"""Returns the log's lines in pages, from position 1 on every call."""

PrivatePartReader = Callable[[int, int], Mapping[int, bytes]]
"""Returns the private parts in an inclusive range of positions, by position."""


class Replay:
    """Applies each event as the writer did, which rechecks the domain invariants."""

    def __init__(self, catalog: Catalog, parts: PrivatePartReader | None = None) -> None:
        self._catalog = catalog
        self.ledger_state = LedgerState()
        self.position = 0
        self.at: Time = ""
        self._parts = parts

    def iterate_steps(self, records: Sequence[Record[Raw]]) -> Iterator[RecordedEvent[Event]]:
        """Apply `records` in order, yielding each event immediately after applying it."""
        if not records:
            return
        parts = self._parts(records[0].position, records[-1].position) if self._parts else {}
        ledger_state, get_state = self.ledger_state, self.ledger_state.states.get
        for log_record in records:
            private_part = parts.get(log_record.position)
            record.check_private_part(log_record, private_part)
            state = get_state(log_record.stream)
            expected_version = state.version + 1 if isinstance(state, Aggregate) else 1
            if log_record.version != expected_version:
                reason = f"its stream version is {log_record.version}, expected {expected_version}"
                raise LogIntegrityError(log_record.position, reason)
            try:
                recorded_event = record.decode_record(log_record, private_part, self._catalog)
                if log_record.position == 1:
                    _check_genesis(recorded_event.event)
                recorded_event.event.replay(ledger_state, recorded_event)
                if expected_version > 1:
                    _check_stream_continuity(recorded_event, state, get_state(log_record.stream))
            except DomainError as error:
                raise LogIntegrityError(log_record.position, f"it breaks a rule: {error}") from None
            except Exception as error:
                raise LogIntegrityError(
                    log_record.position, f"it cannot be applied ({error})"
                ) from None
            yield recorded_event
        self.position, self.at = log_record.position, log_record.at

    def run(
        self, pages: PageReader, until: int | Time | None = None
    ) -> Iterator[RecordedEvent[Event]]:
        """Replay `pages` through the last complete command at or before `until`."""
        for records in record.align_pages_to_commands(_read_validated_pages(pages, until)):
            yield from self.iterate_steps(records)


def _read_validated_pages(
    pages: PageReader, until: int | Time | None
) -> Iterator[list[Record[Raw]]]:
    """Yield hash-chain-validated records up to `until`, a position or a timestamp."""

    def is_in_range(log_record: Record[Raw]) -> bool:
        if isinstance(until, int):
            return log_record.position <= until
        return until is None or log_record.at <= until

    chain = HashChain()
    for lines in pages():
        records, _ = chain.extend(lines)
        if records and not is_in_range(records[-1]):
            yield list(takewhile(is_in_range, records))
            return
        yield records


def _check_genesis(event: Event) -> None:
    if not isinstance(event, LedgerOpened):
        raise ValueError("a log must begin by opening a ledger")
    if event.format != FORMAT:
        raise ValueError(f"this version does not know format {event.format}")


@cache
def _is_creation_event(event_type: type[Event]) -> bool:
    """Return True if `event_type` takes no prior state. Mid-stream, it would reset a balance."""
    return event_type.evolve.__annotations__.get("before", ...) is None


def _check_stream_continuity(
    recorded_event: RecordedEvent[Event], before: State | None, after: State | None
) -> None:
    """Raise if the event restarts its stream, changes its type or does not advance it."""
    is_advanced = isinstance(after, Aggregate) and after.version == recorded_event.version
    if (
        _is_creation_event(type(recorded_event.event))
        or type(after) is not type(before)
        or not is_advanced
    ):
        type_name = type(before).__name__.lower()
        raise ValueError(
            f"{recorded_event.event.topic} cannot continue the stream of this {type_name}"
        )
