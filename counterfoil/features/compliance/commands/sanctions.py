"""Loading a sanctions list, screening names against it, and reviewing the hits."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from msgspec import to_builtins

from counterfoil.commands.principals.policies import NamePolicy
from counterfoil.commands.privileged import Privileged, build_reason_data
from counterfoil.commands.screening import Executor, ScreeningPolicy
from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.errors import ConflictError, ForbiddenError, UnavailableError
from counterfoil.domain.model import Id, LedgerState
from counterfoil.domain.user import Actor, ProfileChanged, User, UserRegistered
from counterfoil.features.compliance.domain.sanctions import (
    SANCTIONS_LIST_ID,
    SCREENING_VERSION,
    BlockSet,
    EveryoneScreened,
    Hit,
    HitRaised,
    HitReviewed,
    HitStatus,
    ListLoaded,
    SanctionsList,
    SanctionsMatch,
    derive_hit_id,
    format_full_name,
)
from counterfoil.features.compliance.infra.lists import Sanctions

_MAX_SCREENING_RETRIES = 3


class LoadList(Command):
    digest: str
    entries: int

    def decide(self, unit_of_work: UnitOfWork) -> None:
        unit_of_work.extend(SANCTIONS_LIST_ID, ListLoaded(self.digest, self.entries))


class FinishScreening(Command):
    load: int
    """The version of the list that the screening began at."""

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Mark the list as screened. Raise `ConflictError` unless its version is `load`."""
        if unit_of_work.get(SanctionsList, SANCTIONS_LIST_ID).version != self.load:
            raise ConflictError("the list has been screened already, or replaced")
        unit_of_work.record(SANCTIONS_LIST_ID, EveryoneScreened(SCREENING_VERSION))


def _record_hit(unit_of_work: UnitOfWork, user: Id, matches: Sequence[SanctionsMatch]) -> bool:
    """Record a hit and block `user` if any of `matches` is new. Return whether one was."""
    if matches and (existing_hit := unit_of_work.find(Hit, derive_hit_id(user))):
        matches = existing_hit.select_new_matches(matches)
    if matches:
        unit_of_work.extend(derive_hit_id(user), HitRaised(user), {"matches": to_builtins(matches)})
        unit_of_work.record(user, BlockSet(blocked=True))
    return bool(matches)


class RaiseHit(Command):
    """Record a sanctions hit, even if the user's name has changed since screening."""

    user: Id
    matches: list[SanctionsMatch]

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Record the hit and block the user. Raise if they are erased or no match is new."""
        if unit_of_work.get(User, self.user).erased or not _record_hit(
            unit_of_work, self.user, self.matches
        ):
            raise ConflictError("there is nothing new to review")


class _ScreeningRequiredError(UnavailableError):
    def __init__(self, name: str) -> None:
        super().__init__("the name or the sanctions list keeps changing")
        self.name = name


class _ScreenedCommand(Command):
    command: Command
    business_name: str | None
    checked: tuple[str, str] | None = None
    """The digest of the list and the name that `matches` were found for."""
    matches: Sequence[SanctionsMatch] = ()

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        return SANCTIONS_LIST_ID, *self.command.get_prefetch_keys(ledger_state, actor)

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Decide `command`, and screen `business_name` and any user name that it sets."""
        if self.business_name:  # First, so that the business stays the subject of the outcome.
            self._screen_name(unit_of_work, unit_of_work.actor.id, self.business_name)
        self.command.decide(unit_of_work)
        named_user_ids = [
            recorded.stream
            for recorded in unit_of_work.recorded_events
            if type(recorded.event) in (UserRegistered, ProfileChanged)
        ]
        if named_user_ids and (
            name := format_full_name(unit_of_work.get(User, named_user_ids[-1]).profile)
        ):
            self._screen_name(unit_of_work, named_user_ids[-1], name)

    def _screen_name(self, unit_of_work: UnitOfWork, user_id: Id, name: str) -> None:
        """Record any hit on `name`. Raise `_ScreeningRequiredError` unless `checked` covers it."""
        if sanctions_list := unit_of_work.find(SanctionsList, SANCTIONS_LIST_ID):
            if self.checked != (sanctions_list.digest, name):
                raise _ScreeningRequiredError(name)
            _record_hit(unit_of_work, user_id, self.matches)


class UserNamePolicy(NamePolicy[User]):
    aggregate_type = User

    def get_names_by_user(self, aggregates: Sequence[User]) -> dict[Id, str]:
        return {user.id: format_full_name(user.profile) for user in aggregates}


class SanctionsScreening(ScreeningPolicy):
    def __init__(self, sanctions: Sanctions) -> None:
        self._sanctions = sanctions

    async def execute_screened(
        self, execute: Executor, command: Command, business_name: str | None = None
    ) -> CommandResult:
        """Record any hit in the same commit as `command`. A business's hit blocks the actor.

        Matching is too slow to run under the write lock. The command therefore aborts with the
        name that it would store, and is retried with that name's matches in the current list.
        """
        attempt = _ScreenedCommand(command, business_name)
        for _ in range(_MAX_SCREENING_RETRIES):
            try:
                return await execute(attempt)
            except _ScreeningRequiredError as error:
                digest, (matches,) = await self._sanctions.match_names([error.name])
                attempt = _ScreenedCommand(command, business_name, (digest, error.name), matches)
        return await execute(attempt)

    async def find_listed_address(self, address: str) -> str | None:
        """Return the name of the sanctioned party that has the crypto `address`, or None."""
        entry = await self._sanctions.find_entry_by_address(address)
        return entry.names[0] if entry else None


class ReviewHit(Privileged):
    action: ClassVar[str] = "sanctions.review_hit"
    user_id: Id
    status: HitStatus
    version: int

    def requires_approval(self, unit_of_work: UnitOfWork) -> bool:
        """Require a second administrator to overrule a confirmed hit."""
        return unit_of_work.get(Hit, derive_hit_id(self.user_id)).status is HitStatus.CONFIRMED

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        """Confirm the hit, or clear it and unblock the user. Refuse one's own or a stale hit."""
        hit = unit_of_work.get(Hit, derive_hit_id(self.user_id))
        if unit_of_work.actor.id == hit.user:
            raise ForbiddenError("another administrator must review a hit on you")
        if hit.version != self.version:
            raise ConflictError(
                f"the hit has changed, and is at version {hit.version}: read it again",
                details={"cause": "staleVersion", "resource": "hit", "version": hit.version},
            )
        if self.status is HitStatus.CLEARED:
            unit_of_work.record(hit.user, BlockSet(blocked=False))
        unit_of_work.record(hit.id, HitReviewed(self.status), build_reason_data(self.reason))
