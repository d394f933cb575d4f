"""Resolves aggregate ids to their types and display names."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass

from counterfoil.domain.model import Aggregate, Id, State
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.injection import Policies
from counterfoil.queries.presentation import PresentationPolicy, fetch_display_name
from counterfoil.views.base import View


class Subject(View):
    id: Id
    kind: str
    name: str | None = None


@dataclass(frozen=True)
class Subjects:
    snapshots: SnapshotRepository
    policies: Policies[PresentationPolicy]

    async def build_views(self, states: Iterable[State | None]) -> list[Subject]:
        """Return the id, type and display name of each of `states` that is an aggregate."""
        return await asyncio.gather(
            *(self._build_view(state) for state in states if isinstance(state, Aggregate))
        )

    async def fetch_views(self, ids: Iterable[Id]) -> list[Subject]:
        """Return the type and display name of each of `ids` that is an aggregate's."""
        return await self.build_views((await self.snapshots.fetch(set(ids))).values())

    async def _build_view(self, state: Aggregate) -> Subject:
        name = await fetch_display_name(self.snapshots, state)
        for policy in self.policies:
            name = name or await policy.fetch_subject_name(state)
        return Subject(state.id, state.get_type_tag(), name)
