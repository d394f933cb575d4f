"""The policy for deposits that fund another feature's aggregate, which has its own address."""

from abc import ABC, abstractmethod
from typing import Any

from counterfoil.commands.write_path.unit_of_work import UnitOfWork
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import Aggregate, Id, Time


class DepositTargetPolicy[A: Aggregate](ABC):
    aggregate_type: type[A]

    @abstractmethod
    def get_payer_id(self, target: A) -> Id:
        """Return the user who owns the deposits to `target`, and is credited with any excess."""

    @abstractmethod
    def get_wallet_id(self, target: A) -> Id:
        """Return the wallet that deposits to `target` are posted to."""

    @abstractmethod
    def get_due_minor(self, target: A, asset: str, now: Time) -> int:
        """Return the maximum amount of `asset` that `target` accepts at `now`."""

    @abstractmethod
    def record_funding(
        self, unit_of_work: UnitOfWork, target: A, amount_minor: int, deposit_id: Id
    ) -> None:
        """Record that `amount_minor` has just been posted to the wallet of `target`."""


def get_target_policies(catalog: Catalog) -> list[DepositTargetPolicy[Any]]:
    return catalog.get_policies(DepositTargetPolicy)  # type: ignore[type-abstract]


def find_deposit_target(
    unit_of_work: UnitOfWork, owner_id: Id
) -> tuple[DepositTargetPolicy[Any], Aggregate] | None:
    """Return the policy and aggregate of an address's `owner_id`, or None if it is a user's."""
    for policy in get_target_policies(unit_of_work.catalog):
        if target := unit_of_work.find(policy.aggregate_type, owner_id):
            return policy, target
    return None
