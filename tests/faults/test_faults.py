"""The short fault injection run. It is one test, because server startup dominates its cost."""

import pytest

from tests.faults import planted
from tests.faults.books import ExpectedState, InvariantViolation
from tests.faults.check import check_attestation_proofs, check_ledger, compare_log, read_log
from tests.faults.clients import Client, run_workload
from tests.faults.kinds import WEIGHTS, FaultInjector
from tests.faults.proxy import CommitPhase, ProxyConnection
from tests.faults.rig import TOKEN, run_fault_environment
from tests.support.catalogs import HAS_ESCROW
from tests.support.harness import wait_until

QUICK_FAULTS = [fault_name for fault_name in WEIGHTS if fault_name != "freeze_lock_holder"]


def assert_quick_faults_are_survived(environment, expected_state):
    faults = FaultInjector(environment, expected_state, seed=1)
    with run_workload(expected_state, seed=1):
        for fault_name in QUICK_FAULTS:
            faults.inject(fault_name)
    assert (
        check_ledger(environment, expected_state)
        > len(expected_state.acknowledged)
        > expected_state.rejected_count
        > 0
    )


def assert_lost_or_duplicate_record_is_detected(records, expected_state):
    def find_record_index(*substrings):
        return next(
            index
            for index, record in enumerate(records)
            if all(substring in str(record) for substring in substrings)
        )

    topics = ["payout.ended", "attestation.made", "attestation.revoked", "attestation.superseded"]
    indexes = [find_record_index(topic) for topic in [*topics, "withdrawal.requested"]]
    if HAS_ESCROW:
        indexes += map(find_record_index, ["escrow.decided", "inquiry.created", "inquiry.closed"])
        indexes += [find_record_index("transfer.posted", "ESCROW_REFUND")]
    indexes += [find_record_index("hold.", TOKEN)]
    indexes += [find_record_index("transfer.posted", "'REFUND'", expected_state.wallets["shop"])]
    indexes += [find_record_index("transfer.posted", expected_state.wallets["imported"])]
    for index in indexes:
        with pytest.raises(InvariantViolation, match=r"^lost"):
            compare_log(records[:index] + records[index + 1 :], expected_state)
        with pytest.raises(InvariantViolation, match=r"^applied twice"):
            compare_log([*records, records[index]], expected_state)


def run_concurrent_writers(expected_state):
    with run_workload(expected_state, seed=2, pause_s=0) as raise_failures:
        wait_until(raise_failures, timeout_s=20)


def drop_client_commit(environment, expected_state):
    """Drop commits until a client's is lost: the fault may hit a background worker instead."""
    client = Client(expected_state, seed=3, servers=[1])
    for _ in range(20):
        future = environment.proxy.schedule_fault(
            CommitPhase.BEFORE_COMMIT, ProxyConnection.disconnect
        )
        client.post_journal()
        future.result(20)
        compare_log(read_log(environment, expected_state), expected_state)


@pytest.mark.slow
def test_ledger_survives_faults_and_harness_detects_planted_bugs(tmp_path):
    with run_fault_environment(tmp_path, plantable=True) as environment:
        expected_state = ExpectedState(environment)
        assert_quick_faults_are_survived(environment, expected_state)
        assert_lost_or_duplicate_record_is_detected(
            read_log(environment, expected_state), expected_state
        )
        environment.ledgers[0].sql("DELETE FROM counterfoil_revenue_sheets")
        with pytest.raises(InvariantViolation, match="attestation"):
            check_attestation_proofs(expected_state)

        with (
            planted.disable_append_lock(environment),
            pytest.raises(InvariantViolation, match=r"^failed"),
        ):
            run_concurrent_writers(expected_state)

        for job in expected_state.payroll_ids:
            Client(expected_state, seed=0).await_payroll(job)
        expected_state.reset_baseline()
        with (
            planted.enable_early_acknowledgement(environment),
            pytest.raises(InvariantViolation, match=r"^lost"),
        ):
            drop_client_commit(environment, expected_state)
