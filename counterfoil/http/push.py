"""Server-sent events. A stream holds only a log position, and reads at its client's pace."""

import asyncio
import contextlib
import re
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection

from falcon.asgi import Request, Response
from msgspec import Struct
from msgspec.json import encode

from counterfoil.container import AsyncContainer
from counterfoil.domain.errors import InvalidInputError, TooManyStreamsError
from counterfoil.domain.model import Id
from counterfoil.http import errors
from counterfoil.http.access import Authenticator, get_authorization
from counterfoil.http.streaming import get_disconnect_check
from counterfoil.infra.store.log import EventLogReader
from counterfoil.queries.events import check_within_log
from counterfoil.queries.feed import EventFeed, EventView
from counterfoil.queries.watcher import Watcher

MEDIA_TYPE = "text/event-stream"
MAX_STREAMS = 10
"""Per principal and process."""
HEARTBEAT_S = 15
RECHECK_S = 1
"""The interval at which an idle stream checks for revoked access and for server shutdown."""
_EVENT_PAGE_SIZE = 100

_is_position = re.compile(r"[0-9]{1,18}").fullmatch


class Feed(Struct, frozen=True):
    """A handler's result that starts an event stream after position `after`."""

    caller: Id
    viewer: Id | None
    after: int | None
    topics: Collection[str]


class Pusher:
    def __init__(
        self, engine: AsyncContainer, authenticator: Authenticator, is_stopping: Callable[[], bool]
    ) -> None:
        self._log, self._event_feed = engine.get(EventLogReader), engine.get(EventFeed)
        self._authenticator = authenticator
        self._is_stopping = is_stopping
        self._watcher = engine.get(Watcher)
        self._stream_counts: Counter[Id] = Counter()

    async def send(self, feed: Feed, request: Request, response: Response) -> None:
        """Start streaming `feed` as server-sent events, resuming after any `Last-Event-ID`."""
        after = await self._resolve_start_position(feed, request.get_header("Last-Event-ID"))
        chunks = self._generate_chunks(
            feed, after, get_authorization(request), get_disconnect_check(request)
        )
        response.stream = _ClosableStream(await anext(chunks), chunks)  # Errors precede chunk one.
        response.content_type = MEDIA_TYPE
        response.set_header("X-Accel-Buffering", "no")  # Otherwise nginx buffers events.

    async def _resolve_start_position(self, feed: Feed, last_event_id: str | None) -> int:
        """Return the position to stream after: `last_event_id`, `feed.after` or the log head."""
        if last_event_id and not _is_position(last_event_id):
            raise InvalidInputError(
                "Last-Event-ID must be the id of an event, which is a whole number"
            )
        after = int(last_event_id) if last_event_id else feed.after
        head = await self._log.fetch_head_position()
        return head if after is None else check_within_log(after, head)

    async def _generate_chunks(
        self, feed: Feed, after: int, authorization: str | None, is_disconnected: Callable[[], bool]
    ) -> AsyncGenerator[bytes]:
        """Yield events and heartbeats, re-authenticating each time. An error ends the stream."""
        if self._stream_counts[feed.caller] >= MAX_STREAMS:
            raise TooManyStreamsError(
                f"you have {MAX_STREAMS} streams open, which is the limit",
                details={"limit": MAX_STREAMS},
            )
        wakeup = asyncio.Event()
        self._stream_counts[feed.caller] += 1
        self._watcher.subscribe(feed.viewer, wakeup)
        try:
            yield _encode_heartbeat(after)
            last_sent_s = time.monotonic()
            wakeup.set()
            while not (self._is_stopping() or is_disconnected()):
                events = []
                if await _wait_for_wakeup(wakeup):
                    page = await self._event_feed.fetch_page(
                        feed.viewer, after, _EVENT_PAGE_SIZE, feed.topics
                    )
                    events, after = page.events, page.reached
                    if page.more:
                        wakeup.set()
                # After the read, so that nothing later than a revocation is ever sent.
                await self._authenticator.authenticate_request(authorization)
                if events or time.monotonic() - last_sent_s >= HEARTBEAT_S:
                    yield b"".join(map(_encode_event, events)) or _encode_heartbeat(after)
                    last_sent_s = time.monotonic()
        except Exception as error:
            yield b"event: error\ndata: %b\n\n" % encode(errors.convert_exception(error)[1])
        finally:
            self._watcher.unsubscribe(feed.viewer, wakeup)
            self._stream_counts[feed.caller] -= 1
            if not self._stream_counts[feed.caller]:
                del self._stream_counts[feed.caller]


async def _wait_for_wakeup(wakeup: asyncio.Event) -> bool:
    """Wait up to `RECHECK_S` for `wakeup`, clear it, and return whether it was set."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(RECHECK_S):
            await wakeup.wait()
    is_set = wakeup.is_set()
    wakeup.clear()
    return is_set


def _encode_event(event: EventView) -> bytes:
    return b"id: %d\nevent: %b\ndata: %b\n\n" % (event.position, event.type.encode(), encode(event))


def _encode_heartbeat(position: int) -> bytes:
    """Include `position` as the id, so that a client with no event yet can still resume."""
    return b": heartbeat\nid: %d\n\n" % position


class _ClosableStream(AsyncIterator[bytes]):
    """Falcon calls `close` however the response ends, but would leave a bare generator open."""

    def __init__(self, first_chunk: bytes, remaining_chunks: AsyncGenerator[bytes]) -> None:
        self._pending_chunks = [first_chunk]
        self._remaining_chunks = remaining_chunks

    async def __anext__(self) -> bytes:
        return (
            self._pending_chunks.pop()
            if self._pending_chunks
            else await anext(self._remaining_chunks)
        )

    async def close(self) -> None:
        await self._remaining_chunks.aclose()
