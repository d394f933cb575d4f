"""The `Command` base class, and the unit of work in which a command is decided."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from secrets import token_hex

from msgspec import Struct

from counterfoil.domain.catalog import Catalog
from counterfoil.domain.errors import DomainError
from counterfoil.domain.model import (
    Aggregate,
    Event,
    Id,
    LedgerState,
    Private,
    RecordedEvent,
    State,
    Time,
)
from counterfoil.domain.user import Actor


class Input(Struct, rename="camel", forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """The base class of client input."""


class Command(Input):
    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        """Return the keys that `decide` will read: a hint that lets commands share one fetch."""
        return ()

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Record at least one event, or raise `DomainError`. Do no I/O: it may run again."""
        raise NotImplementedError

    def find_template_name(self, ledger_state: LedgerState) -> str | None:
        """Return the template that determines all it writes. None refuses a key with templates."""
        return None

    def find_balance_query(self) -> str | None:
        """Return the field, if one is set, with which the caller can test or read a balance."""
        return None


class CacheMissError(Exception):
    """Interrupts a command until the writer has fetched `key`."""

    def __init__(self, key: str) -> None:
        self.key = key


class Cache(dict[str, State | None]):
    """A subset of the ledger state. None marks a key that is known to have no state."""

    def __missing__(self, key: str) -> None:
        raise CacheMissError(key)

    async def load(
        self, keys: set[str], fetch: Callable[[set[str]], Awaitable[dict[str, State]]]
    ) -> None:
        """Fetch the uncached `keys`, and recursively the keys that their states refer to."""
        while keys := {key for key in keys if key not in self}:
            keys = self.take(keys, await fetch(keys))

    def take(self, keys: set[str], states: Mapping[str, State]) -> set[str]:
        """Cache `states` under `keys`, and return the keys that those states refer to."""
        self.update({key: states.get(key) for key in keys})
        return {key for state in states.values() for key in state.get_related_keys()}


class IdGenerator:
    """Generates version 7 UUIDs, which are time-ordered and so keep the log's index compact."""

    def __init__(self, now: datetime) -> None:
        time_hex, random_hex = f"{int(now.timestamp() * 1000):012x}", token_hex(6)
        self._prefix = (
            f"{time_hex[:8]}-{time_hex[8:]}-7{random_hex[:3]}-8{random_hex[3:6]}-{random_hex[6:]}"
        )
        self.generated_count = 0

    def generate_id(self) -> Id:
        """Return the next id in this generator's sequence."""
        self.generated_count += 1
        return f"{self._prefix}{self.generated_count:06x}"


class UnitOfWork(LedgerState):
    """Applies each event as it is recorded. `discard` rolls all of them back."""

    is_deciding = True

    def __init__(
        self,
        cache: Cache,
        after: int,
        now: datetime,
        at: Time,
        ids: IdGenerator,
        actor: Actor,
        catalog: Catalog,
    ) -> None:
        self.catalog: Catalog = catalog
        self.states = cache
        self.position = after
        self.now = now
        self.actor = actor
        self.recorded_events: list[RecordedEvent[Event]] = []
        self.changes: dict[str, State | None] = {}
        self.credentials: dict[str, str] = {}
        self.at = at
        self._ids = ids
        self._initial_id_count = ids.generated_count
        self._original_states: dict[str, State | None] = {}

    def new_id(self) -> Id:
        return self._ids.generate_id()

    def start(self, event: Event, private: Private | None = None, stream: Id | None = None) -> Id:
        """Record `event` as the first of a stream, and return the stream id."""
        stream = stream or self._ids.generate_id()
        self._add(stream, 1, event, private)
        return stream

    def record(self, stream: Id, event: Event, private: Private | None = None) -> None:
        """Record `event` on the existing `stream`."""
        state = self.states[stream]
        assert isinstance(state, Aggregate)
        self._add(stream, state.version + 1, event, private)

    def extend(self, stream: Id, event: Event, private: Private | None = None) -> None:
        """Record `event` on `stream`, a derived id, starting the stream if it does not exist."""
        if self.states[stream] is None:
            self.start(event, private, stream)
        else:
            self.record(stream, event, private)

    @contextmanager
    def begin_dry_run(self) -> Iterator[UnitOfWork]:
        """Yield a nested unit of work that is always discarded, to test for errors."""
        assert isinstance(self.states, Cache)
        dry_run = type(self)(
            self.states, self.position, self.now, self.at, self._ids, self.actor, self.catalog
        )
        try:
            yield dry_run
        finally:
            dry_run.discard()

    def put(self, key: str, state: State | None) -> None:
        """Store `state` under `key`, saving the original state for `discard`."""
        if key not in self.changes and key in self.states:
            self._original_states[key] = self.states[key]
        self.changes[key] = self.states[key] = state

    def discard(self) -> None:
        """Roll back all changes and the id counter, so that a rerun reads the same keys."""
        self._ids.generated_count = self._initial_id_count
        for key in self.changes:
            del self.states[key]
        self.states.update(self._original_states)

    def _add(self, stream: Id, version: int, event: Event, private: Private | None) -> None:
        """Apply `event` at the next position, and append it to `recorded_events`."""
        self.position += 1
        recorded = RecordedEvent(
            self.position, stream, version, self.at, self.actor.id, event, private
        )
        event.apply(self, recorded)
        self.recorded_events.append(recorded)


def try_apply(
    unit_of_work: UnitOfWork, operation: Callable[[UnitOfWork], object]
) -> DomainError | None:
    """Apply `operation` to `unit_of_work` atomically. Return its `DomainError`, or None."""
    try:
        with unit_of_work.begin_dry_run() as dry_run:
            operation(dry_run)
    except DomainError as error:
        return error
    operation(unit_of_work)
    return None
