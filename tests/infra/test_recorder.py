"""The library's contract tests, on the production reader, writer and tracking store."""

import asyncio
import threading
from collections import defaultdict
from uuid import uuid4

import psycopg
import pytest
from eventsourcing.persistence import IntegrityError, Tracking
from eventsourcing.tests import persistence as contract

from counterfoil.domain.time import format_timestamp
from counterfoil.infra.store import appender as appender_module
from counterfoil.infra.store.appender import Appender, Commit, EncodedRecord
from counterfoil.infra.store.migrate import migrate
from counterfoil.infra.store.postgres import DATABASE_ERRORS, Datastore
from counterfoil.infra.store.recorder import Recorder
from counterfoil.projections.tracking import ProjectionPositionStore, TrackingConflictError
from tests.support.catalogs import CATALOG


class WritableRecorder(Recorder):
    """Routes the contract's inserts to the group commit, with one `Appender` per thread."""

    def __init__(self, datastore):
        super().__init__(datastore)
        self._writers = defaultdict(
            lambda: (asyncio.new_event_loop(), Appender(datastore.pool.conninfo, CATALOG))
        )

    def insert_events(self, stored_events):
        lines = [
            EncodedRecord(event.originator_id, event.originator_version, event.topic, event.state)
            for event in stored_events
        ]
        loop, appender = self._writers[threading.get_ident()]
        head, _ = loop.run_until_complete(appender.lock([], []))
        commit = Commit(head.position, head.head_mac, format_timestamp(head.now), lines)
        try:
            assert loop.run_until_complete(appender.commit(commit, uuid4().bytes))
        except psycopg.IntegrityError as error:
            raise IntegrityError from error
        return list(range(head.position + 1, head.position + 1 + len(lines)))

    def close(self):
        for loop, appender in self._writers.values():
            loop.run_until_complete(appender.close())
            loop.close()


class RecorderFixture:
    @pytest.fixture(autouse=True)
    def _open_recorder(self, new_database):
        migrate(url := new_database())
        with Datastore(url) as self.datastore:
            self.recorder = WritableRecorder(self.datastore)
            yield
            self.recorder.close()

    def create_recorder(self):
        return self.recorder

    def new_originator_id(self):
        return str(uuid4())


class TestApplicationRecorder(RecorderFixture, contract.ApplicationRecorderTestCase):
    def test_insert_subscribe(self):
        self.optional_test_insert_subscribe()

    def test_select_events(self):
        """The aggregate contract expects an insert to return no notification ids."""
        insert_events = self.recorder.insert_events
        self.recorder.insert_events = lambda events: (insert_events(events), None)[1]
        contract.AggregateRecorderTestCase.test_insert_and_select(self)


class TestNonInterleavingIds(RecorderFixture, contract.NonInterleavingNotificationIDsBaseCase):
    pass


class TestTrackingRecorder(RecorderFixture, contract.TrackingRecorderTestCase):
    def create_recorder(self):
        return ProjectionPositionStore(self.datastore)

    def test_overlapping_page_is_rejected(self):
        store = self.create_recorder()
        store.insert_tracking(Tracking("model", 10))
        with pytest.raises(TrackingConflictError):
            store.insert_tracking(Tracking("model", 15), expected_position=0)
        assert store.max_tracking_id("model") == 10


def test_event_table_is_append_only(direct):
    for statement in (
        "UPDATE counterfoil_events SET topic = 'other'",
        "DELETE FROM counterfoil_events",
        "TRUNCATE counterfoil_events",
    ):
        with pytest.raises(psycopg.errors.RaiseException, match="append-only"):
            direct.sql(statement)

    assert len(direct.chain()) == 2


def test_idle_lock_holder_is_disconnected(new_database, monkeypatch):
    monkeypatch.setattr(appender_module, "HOLD_TIMEOUT_S", 0.2)
    migrate(url := new_database())

    async def lock_in_sequence():
        """Each writer waits for the previous one's lock, then stays idle."""
        writers = [Appender(url, CATALOG) for _ in range(3)]
        positions = [(await writer.lock([], []))[0].position for writer in writers]
        with pytest.raises(DATABASE_ERRORS):
            await writers[1].load([])
        for writer in writers:
            await writer.close()
        return positions

    assert asyncio.run(lock_in_sequence()) == [0, 0, 0]


def test_idle_timeout_is_cleared_by_a_commit(direct, monkeypatch):
    monkeypatch.setattr(appender_module, "HOLD_TIMEOUT_S", 0.5)

    async def commit_and_idle():
        writer = Appender(direct.settings.database_url, CATALOG)
        locked, _ = await writer.lock([], [])
        empty_commit = Commit(locked.position, locked.head_mac, format_timestamp(locked.now))
        assert await writer.commit(empty_commit, locked.head_mac)
        assert direct.fetch_advisory_locks() == []
        await asyncio.sleep(0.7)
        assert await writer.load([]) == {}
        await writer.close()

    asyncio.run(commit_and_idle())
