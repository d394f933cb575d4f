"""The event history of one aggregate, of any type."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import astuple

from counterfoil.audit.replay import PageReader, PrivatePartReader, Replay
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import Event, Id, Private, RecordedEvent, State, Time
from counterfoil.domain.refund import RefundMade


class HistoryEntry(Struct, frozen=True):
    position: int
    at: Time
    actor: Id
    topic: str
    stream: Id
    data: dict[str, Any]
    private: Private | None
    state: dict[str, Any] | None
    """The aggregate's state after this event. None for a transfer."""


def replay_history(
    aggregate_id: Id, pages: PageReader, parts: PrivatePartReader | None, catalog: Catalog
) -> Iterator[HistoryEntry]:
    """Yield each event of `aggregate_id`, and any other that changed it, such as a posting."""
    replay = Replay(catalog, parts)
    before = None
    for recorded_event in replay.run(pages):
        after = replay.ledger_state.states.get(aggregate_id)
        if recorded_event.stream == aggregate_id or after is not before:
            yield _build_history_entry(recorded_event, after)
        before = after


def iterate_stream_history(
    recorded_events: Iterable[RecordedEvent[Event]],
) -> Iterator[HistoryEntry]:
    """Yield the history of one stream without a full replay. This omits a wallet's postings."""
    state = None
    for recorded_event in recorded_events:
        state = recorded_event.evolve_state(state)
        yield _build_history_entry(recorded_event, state)


def get_event_data(event: Event) -> dict[str, Any]:
    """Return the recorded fields of `event` for display, without a placeholder refund amount."""
    data: dict[str, Any] = msgspec.to_builtins(event)
    if type(event) is RefundMade and not event.has_amount:
        del data["amount"]
    return data


def _build_history_entry(recorded_event: RecordedEvent[Event], after: State | None) -> HistoryEntry:
    event = recorded_event.event
    data, state = _serialize_with_defaults(event), _serialize_with_defaults(after)
    if type(event) is RefundMade and not event.has_amount:
        del data["amount"], state["refunded_minor"]
    return HistoryEntry(
        recorded_event.position,
        recorded_event.at,
        recorded_event.actor,
        event.topic,
        recorded_event.stream,
        data,
        recorded_event.private,
        state,
    )


def _serialize_with_defaults(value: object) -> Any:
    """Like `msgspec.to_builtins`, but a struct omits a default value only if it is None."""
    if isinstance(value, list | tuple):
        return [_serialize_with_defaults(item) for item in value]
    if isinstance(value, dict):
        return {key: _serialize_with_defaults(item) for key, item in value.items()}
    serialized = msgspec.to_builtins(value)
    if isinstance(value, Struct) and isinstance(serialized, dict):
        for name, item in zip(value.__struct_encode_fields__, astuple(value), strict=True):
            if item is not None:
                serialized[name] = _serialize_with_defaults(item)
    return serialized
