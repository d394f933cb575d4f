"""The base classes through which a feature takes part in a user's lifecycle."""

from collections.abc import Iterable, Mapping, Sequence, Set
from typing import Any

from counterfoil.commands.write_path.unit_of_work import UnitOfWork
from counterfoil.domain.model import Aggregate, Id, RecordedEvent
from counterfoil.domain.user import User


class UserPolicy:
    """Records a feature's events in the same commit as a change to a user."""

    def record_name_change(self, unit_of_work: UnitOfWork, user: User) -> None:
        """Record the consequences of a new name. `user` still has the former one."""

    def get_erasure_prefetch_keys(self, user_id: Id) -> Iterable[str]:
        """Return the keys that `record_erasure` will read."""
        return ()

    def record_erasure(self, unit_of_work: UnitOfWork, user_id: Id) -> None:
        """Close the aggregates of a user whose erasure begins."""


class ErasurePolicy:
    """Deletes a feature's data about an erased user. Each method must be idempotent."""

    def match_emails(
        self, recorded_event: RecordedEvent[Any], emails: Set[str], erasure_position: int
    ) -> bool | None:
        """Return whether the private part has one of `emails`, written before `erasure_position`.

        Return None for another feature's event, or to have the part's text searched.
        """
        return None

    async def copy_shared_data(self, recorded_event: RecordedEvent[Any], emails: Set[str]) -> None:
        """Save what other users need from a private part that is deleted for having `emails`."""

    async def delete_aggregate_data(self, aggregate: Aggregate) -> None:
        """Delete the data outside the log for an `aggregate` whose private parts name the user."""

    async def delete_user_data(self, user_id: Id) -> None:
        """Delete the data outside the log that is stored under `user_id`."""


class NamePolicy[A: Aggregate = Any]:
    """Supplies stored names, such as those of businesses, to screen against a new list."""

    aggregate_type: type[A]

    def get_names_by_user(self, aggregates: Sequence[A]) -> Mapping[Id, str]:
        """Return the names in `aggregates`, by the id of the user whom a match blocks."""
        return {}


class OnboardingPolicy:
    async def describe_login_setup(self, user: User) -> str | None:
        """Return what the CLI prints for `user` to set up their login, or None if it is set up."""
        return None
