"""Screens names and addresses with the loaded features' policies. With none, everything passes."""

from collections.abc import Awaitable, Callable
from functools import partial

from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.injection import Policies

type Executor = Callable[[Command], Awaitable[CommandResult]]


class ScreeningPolicy:
    async def execute_screened(
        self, execute: Executor, command: Command, business_name: str | None = None
    ) -> CommandResult:
        """Pass `command` to `execute`, screening `business_name` and any user's name it sets."""
        return await execute(command)

    async def find_listed_address(self, address: str) -> str | None:
        """Return the name of the list entry that has the blockchain `address`, or None."""
        return None


class Screening(ScreeningPolicy):
    """Applies every `ScreeningPolicy`."""

    def __init__(self, policies: Policies[ScreeningPolicy]) -> None:
        self._policies = policies

    async def execute_screened(
        self, execute: Executor, command: Command, business_name: str | None = None
    ) -> CommandResult:
        for policy in self._policies:
            execute = partial(policy.execute_screened, execute, business_name=business_name)
        return await execute(command)

    async def find_listed_address(self, address: str) -> str | None:
        for policy in self._policies:
            if entry_name := await policy.find_listed_address(address):
                return entry_name
        return None
