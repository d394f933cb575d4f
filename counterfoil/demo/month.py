"""The state that the demo steps share: the ids of users and wallets, and a seeded generator."""

from datetime import datetime
from decimal import Decimal
from pathlib import Path
from random import Random
from tempfile import NamedTemporaryFile

from counterfoil.commands.write_path.batch import CommandResult
from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.demo.cast import Person
from counterfoil.domain.model import Id
from counterfoil.domain.user import OPERATOR_ACTOR, Actor
from counterfoil.infra.files.store import FileStore
from counterfoil.infra.store.snapshots import SnapshotRepository


class Month:
    def __init__(
        self, now: datetime, *, bus: CommandBus, files: FileStore, snapshots: SnapshotRepository
    ) -> None:
        self._bus, self._files = bus, files
        self.snapshots = snapshots
        self.now = now
        self.random = Random(1)
        self.ids: dict[Person, Id] = {}
        self.wallets: dict[tuple[Person, str], Id] = {}

    async def execute_as(self, who: Person | None, command: Command) -> CommandResult:
        """Execute `command` as `who`, or as the operator if `who` is None."""
        actor = Actor(self.ids[who], who.role) if who else OPERATOR_ACTOR
        return await self._bus.execute(actor, command)

    async def store_file(self, key: str, content: bytes) -> None:
        with NamedTemporaryFile(buffering=0) as file:
            file.write(content)
            await self._files.put(key, Path(file.name))

    def pick_amount(self, maximum: int) -> Decimal:
        """Return a random amount from 5.00 to `maximum`."""
        return Decimal(self.random.randint(500, maximum * 100)).scaleb(-2)
