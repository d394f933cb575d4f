"""Supplies the names of businesses for screening."""

from collections.abc import Sequence

from counterfoil.commands.principals.policies import NamePolicy
from counterfoil.domain.model import Id
from counterfoil.features.attestations.domain.business import Business


class BusinessNamePolicy(NamePolicy[Business]):
    aggregate_type = Business

    def get_names_by_user(self, aggregates: Sequence[Business]) -> dict[Id, str]:
        return {business.owner: business.name for business in aggregates}
