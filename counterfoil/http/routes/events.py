"""The event feed, by polling or as server-sent events."""

from collections.abc import Collection
from typing import Annotated

from msgspec import Meta

from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.model import Id
from counterfoil.http.access import SERVICES, USERS
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import MAX_SERVICE_LIMIT, MAX_USER_LIMIT, Page, PageMeta, Read
from counterfoil.http.push import Feed
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import AUDIT
from counterfoil.infra.store.log import EventLogReader
from counterfoil.projections.activity import ACTIVITY
from counterfoil.queries.events import check_within_log, select_topics
from counterfoil.queries.feed import EventFeed, EventView

routes = Routes("Events")

Position = Annotated[int, Meta(ge=0)]


class EventsQuery(Read):
    after: Position = 0
    limit: Annotated[int, Meta(ge=1, le=MAX_SERVICE_LIMIT)] = MAX_USER_LIMIT
    topics: str | None = None


class StreamQuery(Input):
    after: Position | None = None
    topics: str | None = None


def _get_viewer_id(call: RequestContext) -> Id | None:
    """Return the caller's user id, even for an administrator, or None for a service."""
    return call.caller.user.id if call.caller.user else None


def _parse_topics(
    catalog: Catalog, viewer_id: Id | None, raw_topics: str | None
) -> Collection[str]:
    """Validate comma-separated `raw_topics`. The default is every topic the viewer may read."""
    allowed_topics = catalog.announced_topics if viewer_id else catalog.topics
    return select_topics(raw_topics.split(",") if raw_topics else None, allowed_topics)


@routes("GET /events", USERS | SERVICES, keys=AUDIT)
async def list_events(
    call: RequestContext,
    query: EventsQuery,
    *,
    catalog: Catalog,
    log: EventLogReader,
    feed: EventFeed,
) -> Page[EventView]:
    """List a user's own activity, or for a service the whole log, oldest first.

    Give `meta.nextCursor` as the next `after`. It is there on the last page too.
    """
    viewer_id = _get_viewer_id(call)
    topics = _parse_topics(catalog, viewer_id, query.topics)
    if viewer_id:
        if query.limit > MAX_USER_LIMIT:
            raise InvalidInputError.for_field(
                "limit", f"may be {MAX_USER_LIMIT} at most", {"limit": MAX_USER_LIMIT}
            )
        await call.catch_up(query, ACTIVITY)
    after = check_within_log(query.after, await log.fetch_head_position())
    batch = await feed.fetch_page(viewer_id, after, query.limit, topics)
    return Page(batch.events, PageMeta(str(batch.reached), batch.more))


@routes("GET /events/stream", USERS | SERVICES, keys=AUDIT)
async def stream_events(call: RequestContext, query: StreamQuery, *, catalog: Catalog) -> Feed:
    """Send the same events as they happen, as server-sent events.

    It starts after the header `Last-Event-ID`, or else after `after`, or else from now.
    """
    viewer_id = _get_viewer_id(call)
    topics = _parse_topics(catalog, viewer_id, query.topics)
    return Feed(call.caller.actor.id, viewer_id, query.after, topics)
