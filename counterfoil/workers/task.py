"""The declaration of a background task."""

from collections.abc import Awaitable, Callable, Collection

from msgspec import Struct

from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain.model import Aggregate, Id
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.infra.settings import Settings
from counterfoil.projections.directory import AggregateIndex


class Task(Struct, frozen=True):
    """A keyword-only parameter of `find` or `do` receives the service of its type."""

    name: str
    find: Callable[..., Awaitable[Collection[str]]]
    """Given `(excluded_ids, limit)`, returns the subjects that are due."""
    do: Callable[..., Awaitable[object]]
    """Processes one subject. If that is already done, it raises `ConflictError` or returns."""
    max_concurrency: int = 1_000
    is_enabled: Callable[[Settings], bool] = lambda _: True
    """Whether this process's settings enable the task. Otherwise another process may run it."""
    requires_server: bool = False
    """Whether it needs a server's settings or features. An embedded ledger never leads it."""


def build_due_finder(aggregate_type: type[Aggregate]) -> Callable[..., Awaitable[Collection[str]]]:
    """Return a `Task.find` function for the `aggregate_type` aggregates that are due."""

    async def find_due_ids(
        excluded_ids: Collection[str], limit: int, *, index: AggregateIndex
    ) -> Collection[str]:
        return await index.list_due_ids(aggregate_type, excluded_ids, limit)

    return find_due_ids


def build_timer_task(
    name: str, aggregate_type: type[Aggregate], build_command: Callable[[Id], Command]
) -> Task:
    """Return a task that executes `build_command(id)` for each due aggregate."""

    async def execute_command(aggregate_id: Id, *, bus: CommandBus) -> None:
        await bus.execute(OPERATOR_ACTOR, build_command(aggregate_id))

    return Task(name, build_due_finder(aggregate_type), execute_command)
