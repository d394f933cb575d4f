"""Closes the business of a user who is erased."""

from collections.abc import Iterable

from counterfoil.commands.principals.policies import UserPolicy
from counterfoil.commands.write_path.unit_of_work import UnitOfWork
from counterfoil.domain.model import Id
from counterfoil.features.attestations.domain.business import (
    Business,
    BusinessClosed,
    format_business_alias,
)


class CloseBusinessPolicy(UserPolicy):
    def get_erasure_prefetch_keys(self, user_id: Id) -> Iterable[str]:
        return (format_business_alias(user_id),)

    def record_erasure(self, unit_of_work: UnitOfWork, user_id: Id) -> None:
        if business := unit_of_work.find(Business, format_business_alias(user_id)):
            unit_of_work.record(business.id, BusinessClosed())
