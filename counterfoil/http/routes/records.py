"""The event log, for administrators. Of the private fields, only `reason` is exposed."""

from typing import Any

from msgspec.structs import replace

from counterfoil.audit.story import get_event_data, iterate_stream_history
from counterfoil.domain.errors import NotFoundError
from counterfoil.domain.model import Event, Id, RecordedEvent, Time
from counterfoil.domain.user import ADMINS
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routing import Routes
from counterfoil.infra.store.log import EventLogReader
from counterfoil.views.base import View

MAX_STEPS = 200

routes = Routes("Administration")


class RecordView(View):
    position: int
    type: str
    actor_id: Id
    subject_id: Id
    created_at: Time
    details: dict[str, Any]
    reason: str | None = None
    changes: dict[str, Any] | None = None


class StoryView(View):
    steps: list[RecordView]
    complete: bool


def _build_record_view(record: RecordedEvent[Event]) -> RecordView:
    details, reason = get_event_data(record.event), (record.private or {}).get("reason")
    topic = record.event.topic
    return RecordView(
        record.position, topic, record.actor, record.stream, record.at, details, reason
    )


@routes("GET /admin/events", ADMINS)
async def list_records(
    call: RequestContext, query: Listing, *, log: EventLogReader
) -> Page[RecordView]:
    """List every record of the log, newest first."""
    end_position = min(query.before, await log.fetch_head_position() + 1)
    records = await log.fetch_events(range(max(1, end_position - query.fetch), end_position))
    return query.page({record.position: _build_record_view(record) for record in records})


@routes("GET /admin/events/{subject_id}", ADMINS)
async def get_story(call: RequestContext, subject_id: Id, *, log: EventLogReader) -> StoryView:
    """Give the first 200 events of anything that has an id, each with what it changed."""
    records = await log.fetch_stream(subject_id, until_version=MAX_STEPS + 1)
    if not records:
        raise NotFoundError(f"nothing has the id {subject_id}")
    views = [_build_record_view(record) for record in records[:MAX_STEPS]]
    previous_state: dict[str, Any] = {}
    steps = iterate_stream_history(replace(record, private=None) for record in records)
    for view, step in zip(views, steps, strict=False):
        state = step.state or {}
        view.changes = {
            name: state.get(name)
            for name in previous_state | state
            if previous_state.get(name) != state.get(name)
        }
        previous_state = state
    return StoryView(views, len(records) <= MAX_STEPS)
