"""Dry runs: a submission is decided in a batch of its own, which is never stored."""

from msgspec.structs import replace

from counterfoil.commands.write_path.batch import Batch, CommandEnvelope, CommandResult
from counterfoil.commands.write_path.template_confinement import check_balance_query
from counterfoil.commands.write_path.unit_of_work import Cache, UnitOfWork
from counterfoil.domain.asset import get_unit
from counterfoil.domain.hold import HoldEvent
from counterfoil.domain.model import Id, State
from counterfoil.domain.money import Unit
from counterfoil.domain.transfer import TransferPosted
from counterfoil.domain.wallet import Wallet
from counterfoil.infra.store.appender import UsedKey


class DryRunResult(CommandResult, frozen=True, kw_only=True):
    """Has all that a response needs, because its wallets and assets may not be stored."""

    wallets: list[Wallet]
    """The wallets whose balance or held amount the command changes, as it leaves them."""
    units: dict[str, Unit]
    unopened_names: dict[Id, str]
    """The names of those of `wallets` that exist only in the dry run, by provisional id."""


class _OverlayCache(Cache):
    """Reads through to `base`, and never writes to it."""

    def __init__(self, base: Cache) -> None:
        self.base = base

    def __missing__(self, key: str) -> State | None:  # type: ignore[override]
        return self.base[key]


class DryRunBatch(Batch):
    """Continues from the current state of `parent`, which it leaves unchanged."""

    def __init__(self, parent: Batch) -> None:
        self._stored_states = parent._cache
        super().__init__(
            _OverlayCache(parent._cache),
            parent.head,
            b"",
            parent._now,
            parent._stored_keys | parent.commit.used_keys,
            parent._catalog,
        )
        self._results_by_key: dict[str, DryRunResult] = {}

    def _decide_command(
        self, unit_of_work: UnitOfWork, envelope: CommandEnvelope, pending_keys: dict[str, UsedKey]
    ) -> CommandResult | UsedKey:
        """Decide `envelope`, and add the changed wallets and their units to its result."""
        check_balance_query(unit_of_work.actor, "dryRun")  # The entries of a sweep are a balance.
        result = super()._decide_command(unit_of_work, envelope, pending_keys)
        key = envelope.idempotency_key.key
        if isinstance(result, UsedKey):
            # A key that this dry run used has no records in the log to be replayed from.
            first_result = self._results_by_key.get(key)
            return replace(first_result, wallets=[]) if first_result else result
        wallet_ids = dict.fromkeys(
            wallet_id
            for recorded in result.recorded_events
            if isinstance(recorded.event, TransferPosted | HoldEvent)
            for wallet_id in recorded.event.subjects(recorded)
        )
        wallets = [unit_of_work.get(Wallet, wallet_id) for wallet_id in wallet_ids]
        self._results_by_key[key] = DryRunResult(
            result.recorded_events,
            result.subject,
            wallets=wallets,
            units={wallet.asset: get_unit(unit_of_work, wallet.asset) for wallet in wallets},
            unopened_names={
                wallet.id: wallet.name
                for wallet in wallets
                if self._stored_states.get(wallet.id) is None
            },
        )
        return self._results_by_key[key]
