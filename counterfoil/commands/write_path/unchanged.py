"""Commands that record nothing if the ledger already has the state that they would store."""

from collections.abc import Awaitable

from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.model import Aggregate


class UnchangedError(ConflictError):
    """Raised by `decide`, so the comparison with `state` cannot race with another write."""

    def __init__(self, state: Aggregate | None) -> None:
        super().__init__("this is already the current version")
        self.state = state


async def allow_unchanged(execution: Awaitable[CommandResult]) -> CommandResult:
    """Return the result of `execution`, or if nothing changed, the current state and no events."""
    try:
        return await execution
    except UnchangedError as unchanged:
        return CommandResult((), unchanged.state)
