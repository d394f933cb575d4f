from concurrent.futures import ThreadPoolExecutor

import pytest

from counterfoil.audit.record import LogIntegrityError
from counterfoil.bootstrap import make_sync_container
from counterfoil.commands.write_path.batch import CommandEnvelope, Submission
from counterfoil.commands.write_path.idempotency import generate_key
from counterfoil.domain.errors import InsufficientFundsError, UnavailableError
from counterfoil.domain.wallet import WalletType
from counterfoil.infra.store import log
from counterfoil.projections import progress
from counterfoil.projections.balances import BALANCES
from counterfoil.projections.rebuild import rebuild
from tests.support.direct import SERVICE, build_journal_command


@pytest.fixture
def alice(direct):
    return direct.wallet()


@pytest.fixture
def deposit(direct, alice):
    """A command that gives Alice 1.00."""
    return build_journal_command((direct.wallet(type=WalletType.ASSET), "-1"), (alice, "1"))


def get_history_positions(direct, wallet):
    return direct.run(direct.engine.history.list_positions([wallet], 2**62, 1000))[::-1]


def test_racing_writers_projectors_and_rebuilds_count_every_event_once(direct, alice, deposit):
    buses = [direct.new_engine().bus for _ in range(3)]
    start_position, is_writing = direct.head(), True

    def project():
        with make_sync_container(direct.settings) as store:
            while is_writing:
                store.projector.catch_up(store.tail.fetch_head().position)

    def rebuild_all():
        with make_sync_container(direct.settings) as store:
            for _ in range(3):
                rebuild(store.tail, store.tracking, store.features.projections)

    rounds = 0
    with ThreadPoolExecutor(3) as pool:
        tasks = [pool.submit(work) for work in (project, project, rebuild_all)]
        try:
            while rounds < 20 or not tasks[-1].done():
                direct.together(*(bus.execute(SERVICE, deposit) for bus in buses))
                rounds += 1
        finally:
            is_writing = False
    for task in tasks:
        task.result()
    direct.project()

    count = 3 * rounds
    assert direct.fetch_projected_balance_minor(alice) == count * 1_00
    assert get_history_positions(direct, alice)[-1] == start_position + count
    assert direct.run(direct.engine.stats.fetch_counts())["transactions"] == count


def test_rejected_command_leaves_no_position_gap(direct, alice, deposit):
    bob, start_position = direct.wallet(), direct.head()
    direct.execute(deposit)
    with pytest.raises(InsufficientFundsError):
        direct.execute(build_journal_command((alice, "-2"), (bob, "2")))
    direct.execute(deposit)

    direct.project()

    assert get_history_positions(direct, alice) == [start_position + 1, start_position + 2]


def test_a_missing_record_is_named_and_never_skipped(direct, alice, deposit):
    direct.project()
    _, deleted_position, _ = (direct.execute(deposit).recorded_events[0].position for _ in range(3))
    direct.sql(
        "SET session_replication_role = replica;"
        f" DELETE FROM counterfoil_events WHERE notification_id = {deleted_position}"
    )

    with pytest.raises(LogIntegrityError, match=f"record {deleted_position}: it is missing"):
        direct.project()

    assert max(direct.store.tracking.fetch_positions().values()) < deleted_position


def test_a_projector_never_stops_inside_an_atomic_batch(direct, alice, deposit, monkeypatch):
    direct.project()
    monkeypatch.setattr(log, "PAGE_RECORDS", 2)
    groups = [[CommandEnvelope(deposit, generate_key()) for _ in range(size)] for size in (1, 5, 3)]
    direct.run(direct.engine.bus.execute_many(Submission(SERVICE, groups)))
    observed_balances = set()

    direct.store.projector.catch_up(
        direct.head(), lambda _: observed_balances.add(direct.fetch_projected_balance_minor(alice))
    )

    assert observed_balances - {9_00} == {1_00, 6_00}
    assert direct.fetch_projected_balance_minor(alice) == 9_00


def test_read_fails_instead_of_returning_stale_data(direct, deposit, monkeypatch):
    monkeypatch.setattr(progress, "WAIT_S", 0.05)
    direct.project()
    direct.execute(deposit)

    with pytest.raises(UnavailableError, match=r"balances read model is 1 records? behind"):
        direct.run(direct.engine.projection_waiter.wait_for_head([BALANCES]))

    direct.project()
    direct.run(direct.engine.projection_waiter.wait_for_head([BALANCES]))


def test_catch_up_reaches_its_target_after_losing_a_race(direct, alice, deposit, monkeypatch):
    direct.project()
    direct.execute(deposit)
    rival_target = direct.head()
    direct.execute(deposit)
    projector = direct.store.projector
    apply_page = projector._apply_page

    with make_sync_container(direct.settings) as rival:

        def apply_page_after_rival(*arguments):
            rival.projector.catch_up(rival_target)
            return apply_page(*arguments)

        monkeypatch.setattr(projector, "_apply_page", apply_page_after_rival)
        projector.catch_up(direct.head())

    assert direct.fetch_projected_balance_minor(alice) == 2_00
