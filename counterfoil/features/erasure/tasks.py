"""Deletes the personal data of an erased user. Every step is safe to retry after a crash."""

import logging
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from counterfoil.commands.principals.policies import ErasurePolicy
from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent
from counterfoil.domain.user import OPERATOR_ACTOR, ProfileChanged, UserRegistered
from counterfoil.features.erasure.commands import FinishErasure, Redact
from counterfoil.features.erasure.domain import Erasure
from counterfoil.infra.files.store import FileStore
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.personal import PersonalData
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.injection import Policies
from counterfoil.workers.task import Task, build_due_finder

_MAX_VERSION = 2**62

log = logging.getLogger(__name__)


class _EmailMatcher:
    """Matches a user's past emails before position `until`; later they may be reassigned."""

    def __init__(
        self,
        user_events: Iterable[RecordedEvent[Event]],
        until: int,
        policies: Iterable[ErasurePolicy],
    ) -> None:
        """Compile a pattern for every email address in the profiles of `user_events`."""
        profiles = [
            recorded_event.private for recorded_event in user_events if recorded_event.private
        ]
        identifiers = (
            profile.get(key, "") for profile in profiles for key in ("email", "externalId")
        )
        self.emails = {identifier.lower() for identifier in identifiers if "@" in identifier}
        alternation = "|".join(map(re.escape, self.emails)) or "(?!)"
        self._search = re.compile(rf"(?<![\w+-])(?<!\w\.)(?:{alternation})(?![\w-]|\.\w)").search
        self._until, self._policies = until, policies

    def is_mentioned_in(self, recorded_event: RecordedEvent[Any]) -> bool:
        """Return whether the event's private part has one of the emails, outside a profile."""
        if type(recorded_event.event) in (UserRegistered, ProfileChanged):  # Another user's.
            return False
        for policy in self._policies:
            is_match = policy.match_emails(recorded_event, self.emails, self._until)
            if is_match is not None:
                return is_match
        return recorded_event.position < self._until and self._contains_email(
            recorded_event.private
        )

    def _contains_email(self, value: object) -> bool:
        if isinstance(value, Mapping):
            value = list(value.values())
        if isinstance(value, list):
            return any(map(self._contains_email, value))
        return isinstance(value, str) and bool(self._search(value.lower()))


@dataclass(frozen=True)
class Eraser:
    snapshots: SnapshotRepository
    log: EventLogReader
    personal_data: PersonalData
    files: FileStore
    bus: CommandBus
    policies: Policies[ErasurePolicy]

    async def finish_erasure(self, erasure_id: Id) -> None:
        """Delete the user's private parts, files and rows, and record `ErasureFinished`."""
        erasure = await self.snapshots.find(Erasure, erasure_id)
        if erasure is None or erasure.finished_at:
            return
        user_id, subject_ids = erasure.user, {erasure.user, *erasure.wallets}
        user_events = await self.log.fetch_stream(user_id, _MAX_VERSION)
        matcher = _EmailMatcher(user_events, erasure.position, self.policies)
        async for parts in self.personal_data.iterate_parts():
            events_by_stream: dict[Id, list[RecordedEvent[Event]]] = defaultdict(list)
            for part in parts:
                recorded_event, is_about_user = (
                    part.recorded_event,
                    not subject_ids.isdisjoint(part.about),
                )
                if recorded_event.stream != user_id and (
                    is_about_user or matcher.is_mentioned_in(recorded_event)
                ):
                    events_by_stream[recorded_event.stream].append(recorded_event)
                    for policy in () if is_about_user else self.policies:
                        await policy.copy_shared_data(recorded_event, matcher.emails)
            await self._delete_private_parts(events_by_stream)
        await self.files.delete_prefix(f"users/{user_id}/")
        for policy in self.policies:
            await policy.delete_user_data(user_id)
        await self.personal_data.delete_rows(user_id, matcher.emails)
        # The profile goes last, because a second attempt would need the addresses in it.
        await self.personal_data.delete_parts(
            [recorded_event.position for recorded_event in user_events]
        )
        await self.bus.execute(OPERATOR_ACTOR, FinishErasure(erasure.id))

    async def _delete_private_parts(
        self, events_by_stream: Mapping[Id, list[RecordedEvent[Event]]]
    ) -> None:
        """Delete the private parts of these events, except those that a state still depends on."""
        states = await self.snapshots.fetch(set(events_by_stream))
        deletable_positions: set[int] = set()
        for stream, recorded_events in events_by_stream.items():
            positions = {recorded_event.position for recorded_event in recorded_events}
            if stream not in states or await self._redact_state(stream, positions):
                deletable_positions |= positions
            else:
                log.warning("the private parts at %s are in use, and are kept", sorted(positions))
            if isinstance(state := states.get(stream), Aggregate):
                for policy in self.policies:
                    await policy.delete_aggregate_data(state)
        await self.personal_data.delete_parts(deletable_positions)

    async def _redact_state(self, stream: Id, positions: Collection[int]) -> bool:
        """Remove the private data at `positions` from the state of `stream`.

        Return False, changing nothing, if the state depends on that data.
        """
        full_state: Aggregate | None = None
        redacted_state: Aggregate | None = None
        for recorded_event in await self.log.fetch_stream(stream, _MAX_VERSION):
            full_state = recorded_event.evolve_state(full_state)
            redacted_state = (
                replace(recorded_event, private=None)
                if recorded_event.position in positions
                else recorded_event
            ).evolve_state(redacted_state)
        if full_state is None or redacted_state is None or full_state == redacted_state:
            return True
        if is_redactable := full_state.erase_private_data() == redacted_state.erase_private_data():
            await self.bus.execute(OPERATOR_ACTOR, Redact(stream))
        return is_redactable


async def erase_user(erasure_id: Id, *, eraser: Eraser) -> None:
    await eraser.finish_erasure(erasure_id)


ERASE = Task(
    "erase users", build_due_finder(Erasure), erase_user, max_concurrency=1, requires_server=True
)
