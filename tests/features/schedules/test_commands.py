from datetime import UTC, datetime, timedelta
from uuid import uuid4

import pytest

from counterfoil.commands.accounting.transactions import PostTransaction
from counterfoil.commands.accounting.wallets import SetFrozen
from counterfoil.commands.validation import convert_input
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain.errors import ConflictError, DomainError, ForbiddenError
from counterfoil.domain.service import (
    KeyIssued,
    KeyRevoked,
    Limits,
    Scope,
    ServiceCreated,
)
from counterfoil.domain.user import OPERATOR_ACTOR, Actor, Role
from counterfoil.features.schedules import (
    CancelSchedule,
    CreateSchedule,
    Occurrence,
    PauseSchedule,
    ResumeSchedule,
    Schedule,
)
from counterfoil.features.schedules.tasks import RunSchedules
from tests.support.catalogs import CATALOG
from tests.support.memory import MemoryLedger, make_movement

DAILY = "0 9 * * *"


def make_payment(amount, source="users:a", target="users:b"):
    return {"movements": [make_movement(amount, [source], [target])]}


def make_entries(debit, credit):
    return [
        {"walletId": "users:a", "type": "DEBIT", "amount": debit, "currency": "EUR"},
        {"walletId": "users:b", "type": "CREDIT", "amount": credit},
    ]


class RecordEvent(Command):
    stream: str
    event: object

    def decide(self, work):
        work.extend(self.stream, self.event)


class ScheduleLedger(MemoryLedger):
    """Its clock starts on 2027-01-04 at 12:00 UTC."""

    def create(self, transaction, actor=OPERATOR_ACTOR, **timing):
        body = {"transaction": transaction, **(timing or {"cron": DAILY})}
        return self.execute_as(actor, convert_input(body, CreateSchedule))[-1].stream

    def run(self, *schedule_ids, days=0):
        """Advance the clock by `days`, run one batch, and return its occurrences."""
        self.now += timedelta(days=days)
        records = self.execute(RunSchedules, scheduleIds=schedule_ids)
        states = [self.state.states[record.stream] for record in records]
        return [state for state in states if isinstance(state, Occurrence)]

    def get_schedule(self, schedule_id):
        return self.state.get(Schedule, schedule_id)

    def issue_key(self, **limits):
        actor = Actor(str(uuid4()), Role.SERVICE, key=str(uuid4()))
        for event in ServiceCreated(actor.id), KeyIssued(actor.key, Limits(**limits)):
            self.execute_as(OPERATOR_ACTOR, RecordEvent(actor.id, event))
        return actor


@pytest.fixture
def ledger():
    ledger = ScheduleLedger(CATALOG)
    ledger.store_chart({"pattern": "bank", "type": "ASSET"}, "users:{id}")
    ledger.store_template(
        "pay",
        parameters={"amount": "amount", "user": "segment"},
        movements=[make_movement("{amount}", ["users:a"], ["users:{user}"])],
    )
    return ledger


@pytest.mark.parametrize(
    "transaction",
    [
        make_payment("10.00"),
        {"entries": make_entries("10.00", "10.00")},
        {"template": "pay", "parameters": {"amount": 10, "user": "b"}},
    ],
)
def test_one_off_is_posted_once_at_its_due_time(ledger, transaction):
    schedule_id = ledger.create(transaction, runAt="2027-01-05T13:00:00+01:00")
    assert ledger.find_wallet("users:a") is None
    ledger.post(**make_payment("25.00", "bank", "users:a"))
    with pytest.raises(ConflictError):
        ledger.run(schedule_id)
    (occurrence,) = ledger.run(schedule_id, days=1)
    with pytest.raises(ConflictError):
        ledger.run(schedule_id, days=1)
    assert occurrence.scheduled_at == "2027-01-05T12:00:00.000000Z"
    assert ledger.find_wallet("users:b").balance_minor == 1000
    assert ledger.get_schedule(schedule_id).status == "COMPLETED"


def test_missed_occurrences_run_in_due_order_across_schedules_in_batches(ledger):
    sweep_id = ledger.create(make_payment("all"), cron="0 10 * * *")
    funding_id = ledger.create(make_payment("1.00", "bank", "users:a"))
    first_batch = ledger.run(sweep_id, funding_id, days=60)
    second_batch = ledger.run(sweep_id, funding_id)
    assert (len(first_batch), len(second_batch)) == (100, 20)
    assert [(each.schedule_id, each.status) for each in first_batch + second_batch] == [
        (funding_id, "POSTED"),
        (sweep_id, "POSTED"),
    ] * 60
    assert ledger.find_wallet("users:b").balance_minor == 6000


@pytest.mark.parametrize(
    ("transaction", "expected_code"),
    [
        (make_payment("all"), "INSUFFICIENT_FUNDS"),
        ({"entries": make_entries("5", "5")}, "INSUFFICIENT_FUNDS"),
        (
            make_payment("5", "bank")
            | {"conditions": [{"wallet": "users:a", "field": "balance", "gte": "1"}]},
            "CONDITION_FAILED",
        ),
    ],
)
def test_refused_occurrence_writes_no_money_and_blocks_no_later_one(
    ledger, transaction, expected_code
):
    schedule_id = ledger.create(transaction)
    (failed,) = ledger.run(schedule_id, days=1)
    assert (failed.error_code, failed.transaction_id) == (expected_code, None)
    assert ledger.find_wallet("users:b") is None
    ledger.post(**make_payment("5.00", "bank", "users:a"))
    assert [each.status for each in ledger.run(schedule_id, days=1)] == ["POSTED"]
    assert ledger.find_wallet("users:b").balance_minor == 500


def test_frozen_wallet_fails_the_occurrence_but_not_the_creation(ledger):
    ledger.post(**make_payment("5.00", "bank", "users:a"))
    ledger.execute(SetFrozen, walletId=ledger.find_wallet("users:a").id, frozen=True)
    (occurrence,) = ledger.run(ledger.create(make_payment("1")), days=1)
    assert occurrence.error_code == "WALLET_FROZEN"


def test_bounds_are_inclusive_and_a_past_start_adds_no_occurrence(ledger):
    bounds = {"startAt": "2027-01-06T09:00:00Z", "endAt": "2027-01-07T09:00:00Z"}
    schedule_id = ledger.create(make_payment("1"), cron=DAILY, **bounds)
    past_id = ledger.create(make_payment("1"), cron=DAILY, startAt="2020-01-01T00:00:00Z")
    assert [each.scheduled_at[8:13] for each in ledger.run(schedule_id, days=9)] == [
        "06T09",
        "07T09",
    ]
    assert ledger.get_schedule(schedule_id).status == "COMPLETED"
    assert ledger.get_schedule(past_id).next_run_at == "2027-01-05T09:00:00.000000Z"


def test_resume_skips_recurring_due_times_but_runs_an_overdue_one_off(ledger):
    recurring_id = ledger.create(make_payment("1"))
    one_off_id = ledger.create(make_payment("1"), runAt="2027-01-05T00:00:00Z")
    for schedule_id in recurring_id, one_off_id:
        ledger.execute(PauseSchedule, scheduleId=schedule_id)
    with pytest.raises(ConflictError):
        ledger.run(recurring_id, one_off_id, days=3)
    for schedule_id in recurring_id, one_off_id:
        ledger.execute(ResumeSchedule, scheduleId=schedule_id)
    assert [each.schedule_id for each in ledger.run(recurring_id, one_off_id)] == [one_off_id]
    assert ledger.get_schedule(recurring_id).next_run_at == "2027-01-08T09:00:00.000000Z"


def test_resume_in_a_repeated_hour_does_not_repeat_its_occurrence(ledger):
    ledger.now = datetime(2027, 10, 31, tzinfo=UTC)
    schedule_id = ledger.create(make_payment("1"), cron="30 2 * * *", timeZone="Europe/Berlin")
    ledger.execute(PauseSchedule, scheduleId=schedule_id)
    ledger.now += timedelta(minutes=70)
    ledger.execute(ResumeSchedule, scheduleId=schedule_id)
    assert ledger.get_schedule(schedule_id).next_run_at == "2027-11-01T01:30:00.000000Z"


def test_cancelled_schedule_is_final(ledger):
    schedule_id = ledger.create(make_payment("1"))
    ledger.execute(CancelSchedule, scheduleId=schedule_id)
    for command_type in PauseSchedule, ResumeSchedule, CancelSchedule:
        with pytest.raises(ConflictError, match="is CANCELLED"):
            ledger.execute(command_type, scheduleId=schedule_id)
    with pytest.raises(ConflictError):
        ledger.run(schedule_id, days=2)


@pytest.mark.parametrize(
    ("timing", "expected_field"),
    [
        ({"runAt": None}, "runAt"),
        ({"runAt": "2027-01-04T11:54:00Z"}, "runAt"),
        ({"runAt": "2028-01-01T00:00:00Z", "cron": DAILY}, "runAt"),
        ({"runAt": "2028-01-01T00:00:00Z", "timeZone": "UTC"}, "timeZone"),
        ({"cron": DAILY, "timeZone": "Europe/Atlantis"}, "timeZone"),
        ({"cron": DAILY, "endAt": "2027-01-05T08:00:00Z"}, "endAt"),
        ({"cron": "0 0 30 2 *"}, "cron"),
        ({"cron": "0 0 */31 * MON#2"}, "cron"),
        ({"cron": "* * * * * *"}, "cron"),
    ],
)
def test_invalid_timing_is_refused_by_field(ledger, timing, expected_field):
    with pytest.raises(DomainError) as raised:
        ledger.create(make_payment("1"), **timing)
    assert raised.value.field == expected_field


@pytest.mark.parametrize(
    ("transaction", "expected_field"),
    [
        ({"template": "missing"}, "template"),
        ({"template": "pay", "parameters": {"amount": "1"}}, "parameters.user"),
        ({"template": "pay", "parameters": {"amount": "0.001", "user": "b"}}, "parameters.amount"),
        ({"entries": make_entries("1", "2")}, "entries"),
        (make_payment("1", target="unknown"), "movements[0].to[0].wallet"),
        (make_payment("1") | {"effectiveAt": "2027-01-01T00:00:00Z"}, "effectiveAt"),
        # The empty source must not hide these errors.
        (make_payment("1", target={"wallet": "users:b", "fixed": "2"}), "movements[0].to"),
        (make_payment("2", {"wallet": "users:a", "max": "1"}), "movements[0].amount"),
        (
            make_payment("1")
            | {"conditions": [{"wallet": w, "field": "balance", "gte": 9} for w in ("bank", "x")]},
            "conditions[1].wallet",
        ),
    ],
)
def test_impossible_transaction_is_refused_by_field(ledger, transaction, expected_field):
    with pytest.raises(DomainError) as raised:
        ledger.create(transaction)
    assert raised.value.field == f"transaction.{expected_field}"


@pytest.mark.parametrize(
    "limits",
    [
        {"wallet_prefix": "users:"},
        {"expires_at": "2099-01-01T00:00:00.000000Z"},
        {"scopes": (Scope.READ,)},
        {"templates": ("pay",)},
    ],
)
def test_restricted_key_cannot_create_or_resume(ledger, limits):
    actor, schedule_id = ledger.issue_key(**limits), ledger.create(make_payment("1"))
    with pytest.raises(ForbiddenError):
        ledger.create(make_payment("1"), actor)
    with pytest.raises(ForbiddenError):
        ledger.execute_as(actor, ResumeSchedule(schedule_id))


def test_revoking_a_key_pauses_the_schedules_that_no_other_key_resumed(ledger):
    old_actor, new_actor = ledger.issue_key(scopes=(Scope.WRITE,)), ledger.issue_key()
    paused_id, rotated_id = (ledger.create(make_payment("1", "bank"), old_actor) for _ in range(2))
    ledger.now += timedelta(days=1)
    ledger.execute_as(new_actor, ResumeSchedule(rotated_id))
    ledger.execute_as(OPERATOR_ACTOR, RecordEvent(old_actor.id, KeyRevoked(old_actor.key)))
    assert [each.schedule_id for each in ledger.run(paused_id, rotated_id)] == [rotated_id]
    assert ledger.get_schedule(paused_id).pause_reason == "KEY_REVOKED"
    assert ledger.find_wallet("users:b").balance_minor == 100


def test_description_reaches_the_transaction_but_no_record(ledger):
    schedule_id = ledger.create(make_payment("1", "bank") | {"description": "Rent for flat 7"})
    ledger.now += timedelta(days=1)
    records = ledger.execute(RunSchedules, scheduleIds=[schedule_id])
    assert [each.private for each in records if each.event.topic == "transfer.posted"] == [
        {"description": "Rent for flat 7"}
    ]
    assert b"Rent" not in b"".join(ledger.lines)


def test_unexpected_exception_pauses_one_schedule_and_loses_no_occurrence(ledger, monkeypatch):
    failing_id = ledger.create(make_payment("1", "bank", "users:a") | {"reference": "failing"})
    other_id = ledger.create(make_payment("1", "bank", "users:b"))
    decide = PostTransaction.decide

    def decide_and_raise(transaction, work):
        decide(transaction, work)
        if transaction.reference == "failing":
            raise ZeroDivisionError

    with monkeypatch.context() as patch:
        patch.setattr(PostTransaction, "decide", decide_and_raise)
        ledger.run(failing_id, other_id, days=2)
    assert ledger.find_wallet("users:a") is None
    assert ledger.find_wallet("users:b").balance_minor == 200
    assert ledger.get_schedule(failing_id).pause_reason == "INTERNAL_ERROR"

    ledger.execute(ResumeSchedule, scheduleId=failing_id)
    ledger.run(failing_id)
    assert ledger.find_wallet("users:a").balance_minor == 200
