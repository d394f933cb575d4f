"""Base types of the domain: aggregates, events, and the `LedgerState` that events update."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Self
from uuid import UUID, uuid5

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.errors import NotFoundError
lazy from counterfoil.domain.catalog import Catalog

Id = str
"""A UUID in its canonical text form. Strings hash and compare many times faster than `UUID`."""

Time = str
"""A UTC timestamp in the log's format. Its width is fixed, so it sorts as text."""

Private = Mapping[str, Any]
"""An event's personal data and free text, which are stored outside its log record."""

OPERATOR: Id = "00000000-0000-0000-0000-000000000000"
"""The actor id of CLI commands and of background tasks."""

_NAMESPACE = UUID("7b0c3f0e-5a44-4d0b-9f55-0c6f1c1f4217")


class State(
    Struct, frozen=True, gc=False, tag=True, omit_defaults=True, forbid_unknown_fields=True
):
    """A value that `LedgerState` stores under a key."""

    @classmethod
    def get_type_tag(cls) -> str:
        """Return the stored name of this type. It is the class's name unless `tag` is set."""
        return str(cls.__struct_config__.tag)

    def get_related_keys(self) -> tuple[str, ...]:
        """Return the keys of related states, to prefetch with this one."""
        return ()


class Alias(State, frozen=True):
    """A unique index entry: maps a key, such as an email address, to an aggregate id."""

    target: Id

    def get_related_keys(self) -> tuple[str, ...]:
        return (self.target,)


class Obligations(State, frozen=True):
    """The number of aggregates that block the erasure of one user."""

    count: int


class Aggregate(State, frozen=True, kw_only=True):
    id: Id
    version: int = 0

    def aliases(self) -> tuple[str, ...]:
        """Return the unique secondary keys that resolve to this aggregate."""
        return ()

    def tags(self) -> tuple[str, ...]:
        """Return the list filter tags. They must not hold personal data or use a private part."""
        return ()

    def due_at(self) -> Time | None:
        """Return when a background task should next process this aggregate, or None."""
        return None

    def get_obligated_users(self) -> tuple[Id, ...]:
        """Return the ids of the users whose erasure this state blocks."""
        return ()

    def erase_private_data(self) -> Self:
        """Return a copy without private data. Private parts are not erased while it keeps any."""
        return self


class Event(
    Struct, frozen=True, gc=False, omit_defaults=True, rename="camel", forbid_unknown_fields=True
):
    topic: ClassVar[str]
    schema: ClassVar[int] = 1
    """Incremented when the fields change. Records are immutable: `upcast` converts older ones."""
    announced: ClassVar[bool] = False
    """Whether the affected users are notified of the event."""
    routine: ClassVar[bool] = False
    """Whether this is a high-volume backend or worker event, which the audit trail omits."""
    external_topic: ClassVar[str | None] = None
    """The topic under which a message broker receives the event, if it differs from `topic`."""
    allowed_with_prefix: ClassVar[bool] = False
    """Whether an API key with a wallet name prefix may record it. It must change no wallet."""

    @classmethod
    def upcast(cls, schema: int, data: dict[str, Any]) -> dict[str, Any]:
        """Convert a record's `data` from version `schema` to version `schema + 1`."""
        raise NotImplementedError

    def evolve(self, before: Any, record: RecordedEvent[Any]) -> Aggregate | None:
        """Return the stream's aggregate after this event, or None if the stream has no state."""
        return None

    def parties(self, record: RecordedEvent[Any]) -> Sequence[Id]:
        """Return the ids of the users involved in the stream that this event starts."""
        return ()

    def subjects(self, record: RecordedEvent[Any]) -> Sequence[Id]:
        """Return the ids of the streams whose parties this event affects."""
        return (record.stream,)

    def replay(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Apply the event in a replay. Override to recompute what the writer decided."""
        self.apply(ledger_state, record)

    def get_side(self, user_id: Id) -> str:
        """Return a label that selects the notification template for the party `user_id`."""
        return ""

    def apply(self, ledger_state: LedgerState, record: RecordedEvent[Any]) -> None:
        """Update the aggregate, its aliases and obligations. Override to update other states."""
        before = ledger_state.states[record.stream] if record.version > 1 else None
        after = record.evolve_state(before)
        if after is None:
            return
        ledger_state.put(after.id, after)
        old_aliases = set(before.aliases()) if isinstance(before, Aggregate) else set()
        for alias in old_aliases.symmetric_difference(after.aliases()):
            ledger_state.put(alias, None if alias in old_aliases else Alias(after.id))
        old_obligated_users = (
            set(before.get_obligated_users()) if isinstance(before, Aggregate) else set()
        )
        for user_id in old_obligated_users.symmetric_difference(after.get_obligated_users()):
            count = count_obligations(ledger_state, user_id) + (
                -1 if user_id in old_obligated_users else 1
            )
            ledger_state.put(get_obligations_key(user_id), Obligations(count) if count else None)


class RecordedEvent[E: Event](Struct, frozen=True, gc=False):
    """An event with its log position, stream, version, timestamp and actor."""

    position: int
    stream: Id
    version: int
    at: Time
    actor: Id
    event: E
    private: Private | None = None

    def evolve_state(self, before: State | None) -> Aggregate | None:
        """Return the aggregate that results from applying this event to `before`."""
        state = self.event.evolve(before, self)
        return None if state is None else replace(state, version=self.version)


class CompleteStates(dict[str, State | None]):
    """States replayed from the whole log, so a missing key maps to None."""

    def __missing__(self, key: str) -> None:
        return None


class LedgerState:
    """The state of the ledger at one position of its log."""

    is_deciding: ClassVar[bool] = False
    """Whether events are applied by the writer, and not by a replay."""

    def __init__(
        self, states: dict[str, State | None] | None = None, catalog: Catalog | None = None
    ) -> None:
        self.states = CompleteStates() if states is None else states
        self.catalog = catalog

    def get_policies[P](self, base: type[P]) -> list[P]:
        """Return the loaded features' policies that subclass `base`."""
        assert self.catalog, "only the state that is passed to a command has policies"
        return self.catalog.get_policies(base)

    def put(self, key: str, state: State | None) -> None:
        self.states[key] = state

    def find[A: Aggregate](self, aggregate_type: type[A], key: str) -> A | None:
        """Return the `aggregate_type` instance whose id or alias is `key`, or None."""
        state = self.states[key]
        if type(state) is Alias:
            state = self.states[state.target]
        return state if type(state) is aggregate_type else None

    def get[A: Aggregate](self, aggregate_type: type[A], key: str) -> A:
        """Return the `aggregate_type` instance whose id or alias is `key`. Raise if missing."""
        state = self.states[key]
        if type(state) is aggregate_type:
            return state
        if (aggregate := self.find(aggregate_type, key)) is None:
            raise make_not_found_error(aggregate_type, key)
        return aggregate


def get_obligations_key(user_id: Id) -> str:
    return f"obligations:{user_id}"


def count_obligations(ledger_state: LedgerState, user_id: Id) -> int:
    """Return the number of aggregates that block the erasure of `user_id`."""
    state = ledger_state.states[get_obligations_key(user_id)]
    return state.count if isinstance(state, Obligations) else 0


def derive_id(purpose: str, subject: str) -> Id:
    """Return the deterministic stream id (UUIDv5) for `purpose` and `subject`."""
    return str(uuid5(_NAMESPACE, f"{purpose} {subject}"))


def make_not_found_error(aggregate_type: type[Aggregate], key: str) -> NotFoundError:
    """Build the error for an aggregate that is missing or hidden from the caller."""
    resource = aggregate_type.get_type_tag().lower()
    return NotFoundError(
        f"{resource} {key} does not exist", details={"resource": resource, "id": key}
    )
