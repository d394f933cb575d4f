"""Decides the commands of one commit, in order and in memory."""

import logging
from collections.abc import Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.audit import record
from counterfoil.audit.record import Head
from counterfoil.commands.write_path.confinement import PrefixedUnitOfWork
from counterfoil.commands.write_path.idempotency import IdempotencyKey
from counterfoil.commands.write_path.template_confinement import (
    check_template_command,
    check_template_events,
    redact_balances,
)
from counterfoil.commands.write_path.unit_of_work import (
    Cache,
    CacheMissError,
    Command,
    IdGenerator,
    UnitOfWork,
)
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.errors import ConflictError, DomainError
from counterfoil.domain.model import Aggregate, Event, LedgerState, RecordedEvent, State
from counterfoil.domain.service import Service, check_service_key
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.transfer import TransferPosted
from counterfoil.domain.user import Actor, check_actor_status
from counterfoil.infra.store.appender import Commit, EncodedRecord, UsedKey
lazy from counterfoil.commands.write_path.dry_run import DryRunBatch

_PREVIOUSLY_REJECTED_MESSAGE = (
    "this was refused when its batch was first sent: try it again under a new Idempotency-Key"
)

log = logging.getLogger(__name__)


class CommandEnvelope(Struct, frozen=True, gc=False):
    command: Command
    idempotency_key: IdempotencyKey


class CommandResult(Struct, frozen=True, gc=False):
    """The result of one command. Responses use only this, so a retry gets the same response."""

    recorded_events: Sequence[RecordedEvent[Event]]
    subject: State | None
    """The state of the command's subject aggregate after its events."""
    replayed: bool = False

    def state[A: Aggregate](self, aggregate_type: type[A]) -> A:
        """Return `subject`, which must be an `aggregate_type`."""
        assert isinstance(self.subject, aggregate_type)
        return self.subject


def get_subject_event(events: Sequence[RecordedEvent[Event]]) -> RecordedEvent[Event]:
    """Return the last event that is not a `TransferPosted`, or else the first event.

    Its aggregate is the command's subject.
    """
    for recorded in reversed(events):
        if type(recorded.event) is not TransferPosted:
            break
    return recorded


class Failure(Struct, frozen=True):
    error: Exception
    index: int
    """The index of the failed command in its atomic group."""


GroupResult = list[CommandResult | UsedKey] | Failure
"""For each command, its new result or the `UsedKey` that locates its earlier result."""


SubmissionResult = list[GroupResult] | Exception
"""One result for each group, or the error that rejected the whole submission."""


class Submission(Struct, frozen=True, gc=False):
    """The commands of one request, in groups that each commit atomically."""

    actor: Actor
    groups: Sequence[Sequence[CommandEnvelope]]
    idempotency_key: IdempotencyKey | None = None
    """The idempotency key of the whole request, in addition to those of its commands."""
    is_dry_run: bool = False

    def list_envelopes(self) -> list[CommandEnvelope]:
        return [envelope for group in self.groups for envelope in group]


def _check_types(unit_of_work: UnitOfWork, catalog: Catalog) -> None:
    """Raise `TypeError` for an event or a state that could not be read back."""
    for recorded in unit_of_work.recorded_events:
        if type(recorded.event) not in catalog.events:
            raise TypeError(f"event {type(recorded.event).__name__} is not in the catalog")
    for state in unit_of_work.changes.values():
        if state is not None and type(state) not in catalog.states:
            raise TypeError(f"state {type(state).__name__} is not in the catalog")


class Batch:
    def __init__(
        self,
        cache: Cache,
        head: Head,
        head_mac: bytes,
        now: datetime,
        used_keys: dict[str, UsedKey],
        catalog: Catalog,
    ) -> None:
        self._catalog = catalog
        self._cache = cache
        self._ledger_state = LedgerState(cache)
        self._stored_keys = used_keys
        timestamp = max(
            format_timestamp(now), head.at
        )  # The clock may step back, but the log may not.
        self._now = datetime.fromisoformat(timestamp)
        self._ids = IdGenerator(self._now)
        self._position = head.position
        self._hash = head.hash
        self._group_results: list[GroupResult] = []
        self._dry_run: Batch | None = None
        self.results: list[SubmissionResult] = []
        self.commit = Commit(head.position, head_mac, timestamp)

    @property
    def head(self) -> Head:
        return Head(self._position, self._hash, self.commit.at)

    def decide(self, submissions: Sequence[Submission]) -> None:
        """Decide the `submissions` that have no result yet. Call again after `CacheMissError`."""
        for submission in submissions[len(self.results) :]:
            if submission.is_dry_run:
                self.results.append(self._decide_dry_run(submission))
                continue
            try:
                self._decide_groups(submission, self._group_results)
            except DomainError as error:
                self.results.append(error)
            else:
                self.results.append(self._group_results)
            self._group_results = []

    def _decide_dry_run(self, submission: Submission) -> SubmissionResult:
        """Decide `submission` in a separate batch, which is resumed after a `CacheMissError`."""
        dry_run = self._dry_run = self._dry_run or DryRunBatch(self)
        dry_run.decide([replace(submission, is_dry_run=False)])
        self._dry_run = None
        return dry_run.results[0]

    def _decide_groups(self, submission: Submission, group_results: list[GroupResult]) -> None:
        """Check the API and idempotency keys; append each undecided group's result."""
        actor, request_key = submission.actor, submission.idempotency_key
        if actor.key:
            check_service_key(self._ledger_state.find(Service, actor.id), actor.key)
        used_key = request_key and self._find_used_key(request_key.key)
        if request_key and used_key:
            request_key.check(used_key, self._now)
        for group in submission.groups[len(group_results) :]:
            group_results.append(self._decide_group(actor, group, bool(used_key)))
        if request_key and not used_key:
            self._record_request_key(request_key, group_results)

    def _find_used_key(self, key: str) -> UsedKey | None:
        return self._stored_keys.get(key) or self.commit.used_keys.get(key)

    def _record_request_key(
        self, request_key: IdempotencyKey, group_results: list[GroupResult]
    ) -> None:
        """Mark the submission's key as used, if any of its commands recorded an event."""
        results = (result for group in group_results if isinstance(group, list) for result in group)
        if first := next((result for result in results if isinstance(result, CommandResult)), None):
            span = first.recorded_events[0].position, self._position
            self.commit.used_keys[request_key.key] = UsedKey(
                request_key.fingerprint, *span, self._now
            )

    def _decide_group(
        self, actor: Actor, envelopes: Sequence[CommandEnvelope], is_retry: bool
    ) -> GroupResult:
        """Apply all of `envelopes`, or roll all of them back and return the failure."""
        unit_of_work_type = PrefixedUnitOfWork if actor.prefix else UnitOfWork
        unit_of_work = unit_of_work_type(
            self._cache, self._position, self._now, self.commit.at, self._ids, actor, self._catalog
        )
        pending_keys: dict[str, UsedKey] = {}
        results: list[CommandResult | UsedKey] = []
        try:
            if actor.is_user:
                check_actor_status(unit_of_work, actor)
            for envelope in envelopes:
                if is_retry and not self._find_used_key(envelope.idempotency_key.key):
                    raise ConflictError(_PREVIOUSLY_REJECTED_MESSAGE)
                results.append(self._decide_command(unit_of_work, envelope, pending_keys))
            _check_types(unit_of_work, self._catalog)
            self._append_records(unit_of_work.recorded_events)
        except CacheMissError:
            unit_of_work.discard()
            raise
        except Exception as error:
            unit_of_work.discard()
            if not isinstance(error, DomainError):
                log.exception("a command failed")
            if actor.templates and not actor.may_read:
                redact_balances(error)
            return Failure(error.with_traceback(None), len(results))
        self.commit.used_keys.update(pending_keys)
        self.commit.states.update(unit_of_work.changes)
        self.commit.credentials.update(unit_of_work.credentials)
        return results

    def _decide_command(
        self, unit_of_work: UnitOfWork, envelope: CommandEnvelope, pending_keys: dict[str, UsedKey]
    ) -> CommandResult | UsedKey:
        """Decide `envelope` and add its key to `pending_keys`. A retry gets its `UsedKey`."""
        key, templates = envelope.idempotency_key.key, unit_of_work.actor.templates
        if templates:  # Also for a retry, because keys of one service share idempotency keys.
            check_template_command(unit_of_work, envelope.command)
        if used_key := self._find_used_key(key) or pending_keys.get(key):
            envelope.idempotency_key.check(used_key, self._now)
            return used_key
        start = len(unit_of_work.recorded_events)
        envelope.command.decide(unit_of_work)
        events = unit_of_work.recorded_events[start:]
        if templates:
            check_template_events(unit_of_work, events)
        first, last = events[0], events[-1]
        pending_keys[key] = UsedKey(
            envelope.idempotency_key.fingerprint, first.position, last.position, self._now
        )
        return CommandResult(events, unit_of_work.changes.get(get_subject_event(events).stream))

    def _append_records(self, events: Sequence[RecordedEvent[Event]]) -> None:
        """Serialize `events`, extend the hash chain and add the records to the commit."""
        previous_hash, last_position = self._hash, self._position + len(events)
        lines, private_parts = [], {}
        for recorded in events:
            text, private_part = record.encode_record(
                recorded, previous_hash, more=recorded.position < last_position
            )
            previous_hash = record.hash_record(text)
            lines.append(
                EncodedRecord(recorded.stream, recorded.version, recorded.event.topic, text)
            )
            if private_part is not None:
                private_parts[recorded.position] = private_part
        self.commit.lines += lines
        self.commit.private_parts.update(private_parts)
        self._position, self._hash = last_position, previous_hash
