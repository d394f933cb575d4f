"""Starting a user's erasure, and recording its steps in the event log."""

from collections.abc import Iterable
from typing import ClassVar

from counterfoil.commands.principals.policies import UserPolicy
from counterfoil.commands.privileged import Privileged
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.model import Id, LedgerState
from counterfoil.domain.user import Actor, User
from counterfoil.domain.wallet import Wallet
from counterfoil.features.erasure.domain import (
    ErasureBegun,
    ErasureFinished,
    Redacted,
    UserErased,
    check_erasable,
    derive_erasure_id,
)


class EraseUser(Privileged):
    action: ClassVar[str] = "user.erase"
    user_id: Id
    wallet_ids: list[Id]
    """Queried in advance, and checked for completeness against the user's wallet count."""

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        yield from (self.user_id, *self.wallet_ids)
        for policy in ledger_state.get_policies(UserPolicy):
            yield from policy.get_erasure_prefetch_keys(self.user_id)

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        """Erase the profile, apply each `UserPolicy`, and start the background `Erasure`."""
        user = unit_of_work.get(User, self.user_id)
        wallets = [unit_of_work.get(Wallet, wallet) for wallet in self.wallet_ids]
        check_erasable(unit_of_work, user, wallets)
        for policy in unit_of_work.catalog.get_policies(UserPolicy):
            policy.record_erasure(unit_of_work, user.id)
        unit_of_work.record(user.id, UserErased())
        unit_of_work.start(
            ErasureBegun(user.id, tuple(self.wallet_ids)), stream=derive_erasure_id(user.id)
        )


class Redact(Command):
    stream: Id

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Remove the private data from the state of the aggregate `stream`."""
        unit_of_work.record(self.stream, Redacted())


class FinishErasure(Command):
    erasure: Id

    def decide(self, unit_of_work: UnitOfWork) -> None:
        unit_of_work.record(self.erasure, ErasureFinished())
