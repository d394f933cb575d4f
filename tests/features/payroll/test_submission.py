import random
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from counterfoil.commands.accounting.chart import StoreChart
from counterfoil.commands.principals.users import AddCustomer
from counterfoil.commands.validation import convert_input
from counterfoil.domain.errors import DuplicatePaymentError, InvalidInputError
from counterfoil.domain.user import Actor, Role, User
from counterfoil.features.payroll.commands import payroll
from counterfoil.features.payroll.commands.payroll import CancelPayroll, PayrollTerms, SubmitPayroll
from counterfoil.features.payroll.domain.duplicates import Payment, get_index_key, match_duplicates
from counterfoil.features.payroll.domain.payroll import Payroll
from counterfoil.features.payroll.submission import PayrollSubmitter
from counterfoil.features.payroll.tasks import pay_payroll
from tests.support.direct import build_journal_command
from tests.support.harness import build_clock_offset_sql


class Employer:
    def __init__(self, ledger):
        self.ledger = ledger
        user = ledger.execute(AddCustomer("employer", role="CORPORATE")).state(User)
        self.actor = Actor(user.id, Role.CORPORATE)
        self.wallet = self.open_wallet()
        for name in ("ann", "ben"):
            ledger.execute(AddCustomer(name, f"{name}@example.com"))

    def open_wallet(self):
        wallet = self.ledger.wallet(owner_id=self.actor.id)
        self.ledger.execute(
            build_journal_command((self.ledger.wallet(type="ASSET"), "-100"), (wallet, "100"))
        )
        return wallet

    def build_command(self, amounts_by_name, **terms):
        terms = PayrollTerms(**{"employer_wallet_id": self.wallet, "currency": "USD"} | terms)
        emails = [f"{name}@example.com" for name in amounts_by_name]
        return SubmitPayroll(terms, emails, list(amounts_by_name.values()))

    def submit(self, amounts_by_name, claim=None, **terms):
        engine, command = self.ledger.engine, self.build_command(amounts_by_name, **terms)

        def execute(attempt):
            return engine.bus.execute(self.actor, attempt, claim)

        return self.ledger.run(
            engine.get(PayrollSubmitter).submit_payroll(self.actor.id, command, execute)
        )[0]

    def run_payroll(self, amounts_by_name, **terms):
        job = self.submit(amounts_by_name, **terms)
        self.ledger.run(self.ledger.engine.inject(pay_payroll)(job.id))
        return job

    def get_spent_minor(self):
        return 10_000 - self.ledger.fetch_snapshot_balance_minor(self.wallet)

    def advance_clock(self, total_days):
        self.ledger.sql(build_clock_offset_sql(f"{total_days} days"))
        self.ledger.engine = self.ledger.new_engine()


@pytest.fixture
def employer(direct, monkeypatch):
    monkeypatch.setattr(payroll, "SHEET_ITEMS", 2)
    return Employer(direct)


def get_future_time(**interval):
    return datetime.now(UTC) + timedelta(**interval)


def test_corrected_payroll_pays_each_employee_once(employer):
    employer.run_payroll({"ann": 100, "unknown": 5, "bne": 200})
    corrected = {"ben": 200, "unknown": 5, "ann": 100}
    with pytest.raises(DuplicatePaymentError, match=r"1 of 3 items are .* only the other 2"):
        employer.submit(corrected)

    job = employer.run_payroll(corrected, on_duplicate="skip")
    assert (job.items, job.skipped_items, employer.get_spent_minor()) == (2, 1, 300)

    with pytest.raises(DuplicatePaymentError, match=r"2 of 2 items \(1 with a different amount"):
        employer.submit({"ann": 110, "ben": 200}, on_duplicate="skip")
    with pytest.raises(DuplicatePaymentError):
        employer.submit({"ann": 100}, employer_wallet_id=employer.open_wallet())
    employer.run_payroll({"ann": 10}, on_duplicate="pay")
    assert employer.get_spent_minor() == 310


@pytest.mark.parametrize("has_pay_at", [False, True])
def test_late_correction_is_refused_until_the_next_month(employer, has_pay_at):
    employer.run_payroll({"ann": 100, "bne": 200})
    corrected = {"ann": 100, "ben": 200}

    def submit_after(days):
        if has_pay_at:
            return employer.submit(corrected, pay_at=get_future_time(days=days))
        employer.advance_clock(days)
        return employer.submit(corrected)

    for days in (0, 6, 7, 23):
        with pytest.raises(DuplicatePaymentError, match="only the other 1"):
            submit_after(days)
    assert submit_after(28).total_minor == 300


def test_late_correction_pays_only_the_failed_item(employer):
    employer.run_payroll({"ann": 100, "bne": 200})
    employer.advance_clock(8)
    with pytest.raises(DuplicatePaymentError):
        employer.submit({"ann": 100, "still-unknown": 200})
    employer.run_payroll({"ann": 100, "ben": 200}, on_duplicate="skip")
    with pytest.raises(DuplicatePaymentError, match="2 of 2 items"):
        employer.submit({"ann": 100, "ben": 200}, on_duplicate="skip")
    assert employer.get_spent_minor() == 300


@pytest.mark.parametrize(
    ("earlier_week", "correction", "next_week"),
    [
        ({"ann": 100, "ben": 200}, None, {"ann": 100, "ben": 200}),
        (None, {"ben": 200}, {"ann": 100, "ben": 200}),
        (None, None, {"ann": 100, "bne": 200}),
        (None, None, {"ann": 100}),
        (None, None, {"ann": 110, "ben": 200}),
    ],
    ids=["weekly history", "corrected", "still unknown", "row removed", "other amounts"],
)
def test_weekly_payroll_follows_a_failed_item(employer, earlier_week, correction, next_week):
    if earlier_week:
        employer.run_payroll(earlier_week)
        employer.advance_clock(7)
    employer.run_payroll({"ann": 100, "bne": 200})
    if correction:
        employer.run_payroll(correction)
    job = employer.submit(next_week, pay_at=get_future_time(days=14 if earlier_week else 7))
    assert job.total_minor == sum(next_week.values())


def test_scheduled_job_counts_until_it_is_cancelled(direct, employer):
    employer.run_payroll({"ann": 100})
    jobs = [employer.submit({"ann": 100}, pay_at=get_future_time(days=n)) for n in (6, 13, 31)]
    for days in (31, 32, 28):
        with pytest.raises(DuplicatePaymentError, match=jobs[2].id):
            employer.submit({"ann": 100}, pay_at=get_future_time(days=days))
    direct.execute(CancelPayroll(jobs[2].id))
    assert employer.submit({"ann": 100}, pay_at=get_future_time(days=31)).total_minor == 100


def test_job_committed_during_the_comparison_is_detected(direct, employer):
    employer.submit({"ben": 200})
    other_engine, attempts = direct.new_engine(), []

    async def execute(attempt):
        attempts.append(attempt)
        if len(attempts) == 2:
            competitor = employer.build_command({"ann": 100}, on_duplicate="pay")
            await other_engine.bus.execute(employer.actor, competitor)
        return await direct.engine.bus.execute(employer.actor, attempt)

    command = employer.build_command({"ann": 100})
    with pytest.raises(DuplicatePaymentError):
        direct.run(
            direct.engine.get(PayrollSubmitter).submit_payroll(employer.actor.id, command, execute)
        )


def test_index_drops_expired_jobs_and_keeps_overdue_jobs(direct, employer):
    employer.run_payroll({"ann": 100})
    overdue_job = employer.submit({"ben": 200})
    employer.advance_clock(49)
    with pytest.raises(DuplicatePaymentError, match="1 of 2 items"):
        employer.submit({"ann": 100, "ben": 200})
    job = employer.run_payroll({"ann": 100})
    key = get_index_key(employer.actor.id, "USD")
    index = direct.run(direct.engine.snapshots.fetch({key}))[key]
    assert [entry.id for entry in index.jobs] == [overdue_job.id, job.id]


def test_past_pay_time_is_refused_but_a_retry_replays(direct, employer):
    with pytest.raises(InvalidInputError, match=r"payAt .* is in the past"):
        employer.submit({"ann": 100}, pay_at=get_future_time(minutes=-6))
    pay_at, claim = get_future_time(minutes=-4), direct.claim("key", "payroll")
    job = employer.submit({"ann": 100}, claim, pay_at=pay_at)
    assert job.pay_at == job.submitted_at
    employer.advance_clock(0.5)
    assert employer.submit({"ann": 100}, claim, pay_at=pay_at) == job
    assert direct.run(direct.engine.snapshots.find(Payroll, job.id)) == job


def test_each_payment_matches_one_item_and_equal_amounts_match_first():
    generator = random.Random(1)

    def generate_items():
        return [(generator.choice("abc"), generator.randint(1, 3)) for _ in range(6)]

    for _ in range(300):
        paid_items, items = generate_items(), generate_items()
        payments = [Payment("job", *item) for item in paid_items]
        duplicates = match_duplicates(*zip(*items, strict=True), payments)
        expected_counts = Counter(item[0] for item in items) & Counter(p.email for p in payments)
        assert Counter(items[index][0] for index in duplicates) == expected_counts
        exact_matches = [
            items[index]
            for index, payment in duplicates.items()
            if items[index] == (payment.email, payment.amount_minor)
        ]
        assert Counter(exact_matches) == Counter(items) & Counter(paid_items)


def test_a_payees_velocity_limit_fails_only_their_item(employer):
    limits = [{"window": "month", "maxCredits": "1.50"}]
    accounts = [{"pattern": "users:{id}:usd", "limits": limits}]
    employer.ledger.execute(convert_input({"accounts": accounts}, StoreChart))

    employer.run_payroll({"ann": 200, "ben": 150})

    assert employer.get_spent_minor() == 150
