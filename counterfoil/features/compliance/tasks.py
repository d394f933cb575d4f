"""Activates a sanctions list, and screens all stored names against it."""

from collections.abc import Collection, Sequence
from contextlib import suppress

from counterfoil.commands.principals.policies import NamePolicy
from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import Id
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.features.compliance.commands.sanctions import FinishScreening, LoadList, RaiseHit
from counterfoil.features.compliance.domain.sanctions import SANCTIONS_LIST_ID, Entry, SanctionsList
from counterfoil.features.compliance.infra.lists import Sanctions
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.injection import Policies
from counterfoil.projections.directory import AggregateIndex
from counterfoil.workers.task import Task


async def load_sanctions_list(
    entries: Sequence[Entry], *, sanctions: Sanctions, bus: CommandBus
) -> bool:
    """Store `entries` as the active list. Return True if it differs from the previous one."""
    async with sanctions.replace_list(entries) as digest:
        previous_list = await sanctions.get_active_list()
        if is_changed := previous_list is None or previous_list.digest != digest:
            await bus.execute(OPERATOR_ACTOR, LoadList(digest, len(entries)))
    return is_changed


async def screen_all_names(
    subject: str = SANCTIONS_LIST_ID,
    *,
    sanctions: Sanctions,
    snapshots: SnapshotRepository,
    bus: CommandBus,
    name_policies: Policies[NamePolicy],
) -> int:
    """Return the number of new hits. Names stored after the load were screened on write."""
    sanctions_list, hit_count = await sanctions.get_active_list(), 0
    if sanctions_list is None or sanctions_list.is_screened:
        return hit_count
    for policy in name_policies:
        async for aggregates in snapshots.iterate_pages(policy.aggregate_type):
            names_by_user = policy.get_names_by_user(aggregates)
            _, match_lists = await sanctions.match_names(names_by_user.values())
            for user_id, matches in zip(names_by_user, match_lists, strict=True):
                if matches:
                    with suppress(ConflictError):
                        await bus.execute(OPERATOR_ACTOR, RaiseHit(user_id, matches))
                        hit_count += 1
    with suppress(ConflictError):
        await bus.execute(OPERATOR_ACTOR, FinishScreening(sanctions_list.version))
    return hit_count


async def _find_due_list(
    excluded_ids: Collection[Id], limit: int, *, sanctions: Sanctions, index: AggregateIndex
) -> list[Id]:
    """Return the list's id if it is due, or was screened under an earlier `SCREENING_VERSION`."""
    sanctions_list = await sanctions.get_active_list()
    if sanctions_list is None or sanctions_list.is_screened or sanctions_list.id in excluded_ids:
        return []
    if sanctions_list.screened_at:
        return [sanctions_list.id]
    return await index.list_due_ids(SanctionsList, excluded_ids, limit)


SCREEN = Task("screen users", _find_due_list, screen_all_names, requires_server=True)
