"""Opening a ledger, and changing the key and the name under which it is signed."""

from secrets import token_hex

from counterfoil.commands.principals.users import add_user
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.errors import AlreadyExistsError, ConflictError
from counterfoil.domain.ledger import (
    FORMAT,
    LEDGER_ID,
    KeyRotated,
    Ledger,
    LedgerOpened,
    OriginStarted,
)
from counterfoil.domain.user import Profile, Role
from counterfoil.infra.keyring import Keyring


def generate_origin() -> str:
    return f"counterfoil/{token_hex(8)}"


def build_genesis_event(
    keyring: Keyring, origin: str | None = None, *, demo: bool = False
) -> LedgerOpened:
    """Build the log's first event. `origin` defaults to a random one."""
    origin = origin or generate_origin()
    return LedgerOpened(FORMAT, origin, keyring.derive_verifier_key(origin), demo)


def open_ledger(unit_of_work: UnitOfWork, opened: LedgerOpened) -> None:
    if unit_of_work.position:
        raise AlreadyExistsError("this database already holds a ledger")
    unit_of_work.start(opened, stream=LEDGER_ID)


class CreateLedger(Command):
    """Write the first record, with no administrator."""

    opened: LedgerOpened

    def decide(self, unit_of_work: UnitOfWork) -> None:
        open_ledger(unit_of_work, self.opened)


class OpenLedger(Command):
    opened: LedgerOpened
    administrator: Profile
    password_hash: str

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Write the first record, and register `administrator` as a SUPER_ADMIN."""
        open_ledger(unit_of_work, self.opened)
        add_user(unit_of_work, Role.SUPER_ADMIN, self.administrator, self.password_hash)


class RotateKey(Command):
    verifier_key: str

    def decide(self, unit_of_work: UnitOfWork) -> None:
        origin = unit_of_work.get(Ledger, LEDGER_ID).origin
        if not self.verifier_key.startswith(f"{origin}+"):
            raise ConflictError(f"the key is not for this ledger's origin, {origin}")
        unit_of_work.record(LEDGER_ID, KeyRotated(self.verifier_key))


class StartOrigin(Command):
    started: OriginStarted

    def decide(self, unit_of_work: UnitOfWork) -> None:
        ledger, origin = unit_of_work.get(Ledger, LEDGER_ID), self.started.origin
        if origin in (ledger.origin, self.started.abandoned_origin, *ledger.abandoned_origins):
            raise AlreadyExistsError(f"the origin {origin} has been used before")
        unit_of_work.record(LEDGER_ID, self.started)
