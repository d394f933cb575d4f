import asyncio
from collections import Counter

from counterfoil.domain.errors import ConflictError
from counterfoil.infra.background import leader_election
from counterfoil.workers import runner
from counterfoil.workers.task import Task
from tests.support.harness import build_clock_offset_sql, wait_until


def run_until(direct, engines, task, predicate):
    async def main():
        running = [asyncio.create_task(runner.run_tasks(engine, [task])) for engine in engines]
        async with asyncio.timeout(60):
            while not predicate():  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        for runner_task in running:
            runner_task.cancel()
        await asyncio.wait(running)

    direct.project()
    direct.run(main())


def test_a_query_that_times_out_in_one_task_cancels_no_other(direct):
    timed_out, attempts = asyncio.Event(), []

    async def find_with_timeout(excluded_ids, limit):
        try:
            await direct.engine.database.fetch_rows(
                "SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(60)"
            )
        finally:
            timed_out.set()

    async def find_once(excluded_ids, limit):
        return [] if excluded_ids or "finished" in attempts else ["subject"]

    async def work(subject):
        attempts.append("started")
        await timed_out.wait()
        await asyncio.sleep(0.2)
        attempts.append("finished")

    async def main():
        tasks = [Task("failing", find_with_timeout, work), Task("working", find_once, work)]
        running = asyncio.create_task(runner.run_tasks(direct.engine, tasks))
        async with asyncio.timeout(20):
            while "finished" not in attempts:  # noqa: ASYNC110
                await asyncio.sleep(0.02)
        running.cancel()
        await asyncio.wait([running])

    direct.project()
    direct.run(main())

    assert attempts == ["started", "finished"]


def test_failing_or_hanging_subject_backs_off_without_blocking_others(direct):
    pending_subjects, attempt_counts, failing_subjects = (
        ["hangs", "fails", "a", "b"],
        Counter(),
        {"fails"},
    )

    async def find_subjects(excluded_ids, limit):
        return [subject for subject in pending_subjects if subject not in excluded_ids][:limit]

    async def process_subject(subject):
        attempt_counts[subject] += 1
        if subject == "hangs":
            await asyncio.Event().wait()
        if subject in failing_subjects:
            raise RuntimeError("no luck, with password=hunter2")
        pending_subjects.remove(subject)

    def list_failures():
        return direct.sql("SELECT subject, error FROM counterfoil_failures")

    task, engines = (
        Task("chores", find_subjects, process_subject, max_concurrency=2),
        [direct.engine, direct.new_engine()],
    )
    run_until(
        direct, engines, task, lambda: pending_subjects == ["hangs", "fails"] and list_failures()
    )

    assert (attempt_counts["hangs"], attempt_counts["a"], attempt_counts["b"]) == (1, 1, 1)
    assert list_failures() == [("fails", "RuntimeError: no luck, with password=[REDACTED]")]

    failing_subjects.clear()
    direct.sql(build_clock_offset_sql("1 hour"))
    run_until(direct, engines, task, lambda: pending_subjects == ["hangs"] and not list_failures())


def test_rejected_subject_that_stays_due_is_recorded_as_failure(direct):
    pending_subjects = ["done elsewhere", "stuck"]

    async def find_subjects(excluded_ids, limit):
        return [subject for subject in pending_subjects if subject not in excluded_ids][:limit]

    async def process_subject(subject):
        if subject != "stuck":
            pending_subjects.remove(subject)
        raise ConflictError("not now")

    def list_failures():
        return direct.sql("SELECT subject, error FROM counterfoil_failures WHERE task = 'errands'")

    run_until(
        direct,
        [direct.engine],
        Task("errands", find_subjects, process_subject, max_concurrency=1),
        list_failures,
    )
    assert list_failures() == [("stuck", "ConflictError: not now")]


def test_unresponsive_leader_loses_lock_and_is_reelected(direct, monkeypatch):
    monkeypatch.setattr(leader_election, "SILENCE_S", 0.3)
    monkeypatch.setattr(runner, "POLL_S", 0.02)
    lock_samples = []

    async def find_subjects(excluded_ids, limit):
        if not lock_samples:  # Block the event loop, and with it the leader's heartbeat.
            wait_until(lambda: not direct.fetch_advisory_locks())
        lock_samples.append(direct.fetch_advisory_locks())
        return []

    run_until(
        direct,
        [direct.engine],
        Task("vigils", find_subjects, None),
        lambda: lock_samples and lock_samples[-1],
    )
    assert not lock_samples[0]


def test_scheduler_woken_during_cancellation_still_terminates():
    async def main():
        scheduler = runner._TaskScheduler(None, None, None)
        idle_task = asyncio.create_task(scheduler._wait_for_wakeup())
        await asyncio.sleep(0.01)
        scheduler.wakeup.set()
        idle_task.cancel()
        await asyncio.wait([idle_task])
        return idle_task.cancelled()

    assert asyncio.run(main())
