"""The command bus: submits commands to the writer, and replays stored results for retries."""

from collections.abc import Sequence

from counterfoil.commands.write_path.batch import (
    CommandEnvelope,
    CommandResult,
    Failure,
    Submission,
    get_subject_event,
)
from counterfoil.commands.write_path.confinement import (
    check_event_allowed,
    get_wallet_ids,
    is_hold_visible,
)
from counterfoil.commands.write_path.idempotency import IdempotencyKey, generate_key
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.commands.write_path.writer import Writer
from counterfoil.domain.errors import ForbiddenError, IdempotencyKeyExpiredError
from counterfoil.domain.hold import Hold
from counterfoil.domain.model import CompleteStates, LedgerState, make_not_found_error
from counterfoil.domain.user import Actor
from counterfoil.infra.store.appender import UsedKey
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.infra.telemetry import metrics


class CommandBus:
    def __init__(self, writer: Writer, log: EventLogReader, snapshots: SnapshotRepository) -> None:
        self._snapshots = snapshots
        self._writer = writer
        self._log = log

    async def execute(
        self,
        actor: Actor,
        command: Command,
        idempotency_key: IdempotencyKey | None = None,
        *,
        is_dry_run: bool = False,
    ) -> CommandResult:
        """Commit `command`, or replay the result of a used `idempotency_key`. Raise on failure."""
        envelope = CommandEnvelope(command, idempotency_key or generate_key())
        (group_result,) = await self._writer.submit(
            Submission(actor, ((envelope,),), None, is_dry_run)
        )
        if isinstance(group_result, Failure):
            raise (
                group_result.error
                if actor.prefix or actor.templates
                else await self._annotate_error(group_result.error)
            )
        (result,) = group_result
        if isinstance(result, CommandResult):
            return result
        replay = (await self._load_replays([result]))[result]
        if actor.prefix and (failure := await self._check_replay_access(actor.prefix, [replay])):
            raise failure.error
        return replay

    async def execute_dry_run(
        self, actor: Actor, command: Command, idempotency_key: IdempotencyKey | None = None
    ) -> CommandResult:
        """Return the result of `command`, or raise its error, without committing anything."""
        return await self.execute(actor, command, idempotency_key, is_dry_run=True)

    async def execute_many(self, submission: Submission) -> list[list[CommandResult] | Failure]:
        """Commit each group of `submission` atomically, and return its results or its failure."""
        group_results = await self._writer.submit(submission)
        accepted_groups = [group for group in group_results if not isinstance(group, Failure)]
        replays = await self._load_replays(
            [key for results in accepted_groups for key in results if isinstance(key, UsedKey)]
        )
        resolved_results = [
            group
            if isinstance(group, Failure)
            else [
                result if isinstance(result, CommandResult) else replays[result] for result in group
            ]
            for group in group_results
        ]
        if replays and (prefix := submission.actor.prefix):
            return [
                results
                if isinstance(results, Failure)
                else await self._check_replay_access(prefix, results) or results
                for results in resolved_results
            ]
        return resolved_results

    async def _check_replay_access(
        self, prefix: str, results: Sequence[CommandResult]
    ) -> Failure | None:
        """Return a failure if a replayed result uses a wallet outside `prefix`.

        A retry may use a more restricted API key of the same account than the first attempt.
        """
        replayed = [
            (index, recorded.event)
            for index, result in enumerate(results)
            if result.replayed
            for recorded in result.recorded_events
        ]
        wallets = {wallet for _, event in replayed for wallet in get_wallet_ids(event)}
        ledger_state = LedgerState(CompleteStates(await self._snapshots.fetch(wallets)))
        for index, event in replayed:
            try:
                check_event_allowed(ledger_state, prefix, event)
            except ForbiddenError as error:
                return Failure(error, index)
        for index, result in enumerate(results):
            hold = result.subject if result.replayed else None
            if isinstance(hold, Hold) and not await is_hold_visible(self._snapshots, hold, prefix):
                return Failure(make_not_found_error(Hold, hold.id), index)
        return None

    async def _load_replays(self, used_keys: Sequence[UsedKey]) -> dict[UsedKey, CommandResult]:
        """Rebuild the original result of each of `used_keys` from the event log."""
        if not used_keys:
            return {}
        metrics.REPLAYS.add(count=len(used_keys))
        spans = {key: range(key.first, key.last + 1) for key in used_keys}
        recorded_events = await self._log.fetch_events(
            [position for span in spans.values() for position in span]
        )
        events_by_position = {recorded.position: recorded for recorded in recorded_events}
        events_by_key = {
            key: [events_by_position[position] for position in span] for key, span in spans.items()
        }
        subjects = {key: get_subject_event(events) for key, events in events_by_key.items()}
        states = await self._log.replay_states_after(subjects.values())
        return {
            key: CommandResult(events, states[subjects[key].position], replayed=True)
            for key, events in events_by_key.items()
        }

    async def _annotate_error(self, error: Exception) -> Exception:
        """Add the original event, read from the log, to an `IdempotencyKeyExpiredError` message."""
        if isinstance(error, IdempotencyKeyExpiredError):
            (recorded,) = await self._log.fetch_events([error.position])
            error.args = (f"{error}: {recorded.event.topic} {recorded.stream} at {recorded.at}",)
        return error
