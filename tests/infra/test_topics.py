"""A process that lacks a feature whose events are in the log."""

from typing import ClassVar

import pytest
from click.testing import CliRunner

from counterfoil import open_ledger
from counterfoil.audit.record import LogIntegrityError
from counterfoil.cli.audit import audit
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.container import SyncContainer
from counterfoil.domain.model import Aggregate, Event
from counterfoil.feature import Feature
from counterfoil.feature_set import FeatureSet
from counterfoil.infra.settings import BadSetting
from counterfoil.infra.store.snapshot_rebuild import rebuild_snapshots
from counterfoil.infra.store.topics import UnownedTopicError, check_log_topics, register_topics
from tests.support.catalogs import CATALOG, FEATURES
from tests.support.direct import SECRET, SERVICE


class Memo(Aggregate, frozen=True, kw_only=True):
    pass


class MemoAdded(Event, frozen=True):
    topic: ClassVar[str] = "memo.added"

    def evolve(self, before: None, recorded):
        return Memo(id=recorded.stream)


class AddMemo(Command):
    def decide(self, unit_of_work):
        unit_of_work.start(MemoAdded())


MEMOS = Feature(name="memos", aggregates=[Memo], events=[MemoAdded])
WITH_MEMOS = FeatureSet([*FEATURES.by_name.values(), MEMOS])


def register_memos(direct):
    with direct.store.datastore.connect() as connection:
        register_topics(connection, WITH_MEMOS.topics_by_feature)


def check_topics(direct):
    with direct.store.datastore.connect() as connection:
        check_log_topics(connection, CATALOG)


def add_memo(direct):
    direct.run(direct.new_engine(WITH_MEMOS).bus.execute(SERVICE, AddMemo()))


def test_a_topic_that_no_process_registered_is_refused(direct):
    """Release 0.1.0 registered no topics."""
    add_memo(direct)

    for _ in range(2):
        with pytest.raises(BadSetting, match=r"'memo\.added'.*audit verify --no-replay"):
            open_ledger(
                database_url=direct.settings.database_url, secret=SECRET, features=[]
            ).close()


def test_the_log_is_scanned_again_only_for_an_unloaded_feature(direct):
    select_position = "SELECT position FROM counterfoil_topic_scan"
    check_topics(direct)
    scanned_position = direct.head()
    direct.wallet()

    check_topics(direct)
    assert direct.sql(select_position) == [(scanned_position,)]

    register_memos(direct)
    check_topics(direct)
    assert direct.sql(select_position) == [(direct.head(),)]

    add_memo(direct)
    with pytest.raises(BadSetting, match=r"'memo\.added': load memos"):
        check_topics(direct)


@pytest.mark.parametrize("writes_after_registration", [False, True])
def test_a_running_process_stops_writing_and_projecting(direct, writes_after_registration):
    direct.wallet()
    register_memos(direct)
    if writes_after_registration:
        direct.wallet()
        direct.project()
    add_memo(direct)
    memo_position = direct.head()
    with SyncContainer(direct.settings, WITH_MEMOS) as container:
        container.projector.catch_up(memo_position)
    fewer_engine, direct.engine = direct.engine, direct.new_engine(WITH_MEMOS)
    direct.wallet()  # The next page has only core topics.
    direct.engine = fewer_engine
    select_state = "SELECT * FROM counterfoil_snapshots ORDER BY key"
    snapshots = direct.sql(select_state)

    for action in (direct.wallet, direct.wallet, direct.project):
        with pytest.raises(UnownedTopicError, match=r"'memo\.added'"):
            action()
    with pytest.raises(LogIntegrityError, match=r"'memo\.added'"):
        rebuild_snapshots(direct.store.datastore, direct.store.tail, print)

    assert direct.sql(select_state) == snapshots
    assert set(direct.store.tracking.fetch_positions().values()) == {memo_position}
    assert not direct.fetch_advisory_locks()


def test_hashes_and_signatures_are_verified_without_the_feature(direct, tmp_path):
    add_memo(direct)
    environ = {
        "DATABASE_URL": direct.settings.database_url,
        "COUNTERFOIL_SECRET": SECRET,
        "COUNTERFOIL_DATA_DIR": direct.settings.data_dir,
    }

    def run_audit(*arguments):
        return CliRunner().invoke(audit, list(map(str, arguments)), env=environ)

    assert run_audit("export", tmp_path).exit_code == 0
    offline_arguments = (tmp_path, "--key", run_audit("key").stdout.strip())
    for arguments in ((), offline_arguments):
        assert "--no-replay" in str(run_audit("verify", *arguments).exception)
        stdout = run_audit("verify", "--no-replay", *arguments).stdout
        assert "The rules were NOT replayed" in stdout
        assert "every transfer balances" not in stdout
        assert f"A signed checkpoint covers {direct.head()} " in stdout

    events_path = tmp_path / "events.jsonl"
    events_path.write_bytes(events_path.read_bytes().replace(b"memo.added", b"memo.other"))
    direct.sql("UPDATE counterfoil_private_parts SET part = '{}'")
    assert "rewritten" in str(run_audit("verify", "--no-replay", *offline_arguments).exception)
    assert "private part" in str(run_audit("verify", "--no-replay").exception)
