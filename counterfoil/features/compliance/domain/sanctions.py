"""The current sanctions list, and the users whose names match an entry."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any, ClassVar, Self

from msgspec import Struct, convert
from msgspec.structs import replace

from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time, derive_id
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.user import Profile, User

SANCTIONS_LIST_ID = derive_id("sanctions", "list")
_SCREENING_GRACE_PERIOD = timedelta(minutes=1)
"""The process that loads a list screens all users. The server takes over after this delay."""
SCREENING_VERSION = 2
"""Increment it when screening finds more. The server then screens everyone again."""


class Entry(Struct, frozen=True, gc=False):
    """One person, organisation, vessel or aircraft on the list."""

    number: int
    kind: str
    programs: str
    names: list[str]
    """The primary name, and then the aliases. A person's is written `SURNAME, Given Names`."""
    addresses: list[str]


class SanctionsList(Aggregate, frozen=True, kw_only=True):
    digest: str
    entries: int
    loaded_at: Time
    screened_at: Time | None = None
    screening_version: int = 1

    @property
    def is_screened(self) -> bool:
        """Whether all names were screened against it under the current `SCREENING_VERSION`."""
        return self.screened_at is not None and self.screening_version >= SCREENING_VERSION

    def due_at(self) -> Time | None:
        """Return when the task must screen all names, or None if they have been screened."""
        if self.screened_at:
            return None
        return format_timestamp(datetime.fromisoformat(self.loaded_at) + _SCREENING_GRACE_PERIOD)


class ListLoaded(Event, frozen=True):
    """The entries are in a table. The log holds their SHA-256."""

    topic: ClassVar[str] = "sanctions.list_loaded"
    digest: str
    entries: int

    def evolve(self, before: SanctionsList | None, record: RecordedEvent[Any]) -> SanctionsList:
        return SanctionsList(
            id=record.stream, digest=self.digest, entries=self.entries, loaded_at=record.at
        )


class EveryoneScreened(Event, frozen=True):
    topic: ClassVar[str] = "sanctions.everyone_screened"
    screening_version: int = 1

    def evolve(self, before: SanctionsList, record: RecordedEvent[Any]) -> SanctionsList:
        return replace(before, screened_at=record.at, screening_version=self.screening_version)


class SanctionsMatch(Struct, frozen=True, gc=False, rename="camel"):
    name: str
    entry: int
    listed_name: str
    programs: str
    score: int


class HitStatus(StrEnum):
    PENDING = "PENDING"
    CLEARED = "CLEARED"
    CONFIRMED = "CONFIRMED"


def derive_hit_id(user: Id) -> Id:
    return derive_id("sanctions hit", user)


def format_full_name(profile: Profile) -> str:
    return " ".join(filter(None, (profile.first_name, profile.last_name)))


class Hit(Aggregate, frozen=True, kw_only=True):
    """All the sanctions matches of one user or their business."""

    user: Id
    raised_at: Time
    status: HitStatus = HitStatus.PENDING
    matches: tuple[SanctionsMatch, ...] = ()
    cleared: tuple[SanctionsMatch, ...] = ()
    reviewer: Id | None = None

    def tags(self) -> tuple[str, ...]:
        return (self.status,)

    def erase_private_data(self) -> Self:
        return replace(self, matches=(), cleared=())

    def select_new_matches(self, matches: Iterable[SanctionsMatch]) -> list[SanctionsMatch]:
        """Return the items of `matches` that this hit has neither recorded nor cleared."""
        seen = {(match.name.casefold(), match.entry) for match in self.matches + self.cleared}
        return [match for match in matches if (match.name.casefold(), match.entry) not in seen]


class HitRaised(Event, frozen=True):
    """The private part holds the `matches`, because even an entry number reveals the name."""

    topic: ClassVar[str] = "sanctions.hit_raised"
    user: Id

    def evolve(self, before: Hit | None, record: RecordedEvent[Any]) -> Hit:
        """Create the hit or append the new matches. A cleared hit becomes pending again."""
        hit = before or Hit(id=record.stream, user=self.user, raised_at=record.at)
        if hit.status is HitStatus.CLEARED:
            hit = replace(hit, status=HitStatus.PENDING, reviewer=None)
        new_matches = convert((record.private or {}).get("matches", ()), tuple[SanctionsMatch, ...])
        return replace(hit, matches=hit.matches + new_matches, raised_at=record.at)


class HitReviewed(Event, frozen=True):
    """The private part is the reason."""

    topic: ClassVar[str] = "sanctions.hit_reviewed"
    status: HitStatus

    def evolve(self, before: Hit, record: RecordedEvent[Any]) -> Hit:
        """Set the status and reviewer. Clearing is final, and moves `matches` to `cleared`."""
        if before.status in (self.status, HitStatus.CLEARED):
            raise ConflictError(
                f"the hit on user {before.user} is already {before.status}",
                details={"resource": "hit", "status": before.status},
            )
        hit = replace(before, status=self.status, reviewer=record.actor)
        if self.status is HitStatus.CLEARED:
            return replace(hit, matches=(), cleared=hit.cleared + hit.matches)
        return hit


class BlockSet(Event, frozen=True):
    topic: ClassVar[str] = "user.block_set"
    blocked: bool

    def evolve(self, before: User, record: RecordedEvent[Any]) -> User:
        return replace(before, blocked=self.blocked)
