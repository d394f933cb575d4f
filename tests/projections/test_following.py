"""Following the log with the `eventsourcing` library's own classes."""

import re
from pathlib import Path

import pytest
from eventsourcing.persistence import NotSupportedError

from counterfoil.audit.record import LogIntegrityError
from counterfoil.domain.wallet import WalletOpened, WalletType
from counterfoil.following import LedgerApplication
from counterfoil.infra.settings import BadSetting
from counterfoil.infra.store import subscription
from counterfoil.infra.store.versions import UpgradeRequiredError
from tests.support.direct import SECRET, build_journal_command

GUIDE = Path(__file__).parents[2] / "docs" / "following-the-log.md"


@pytest.fixture
def application(direct, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DATABASE_URL", direct.settings.database_url)
    monkeypatch.setenv("COUNTERFOIL_SECRET", SECRET)
    with LedgerApplication() as application:
        yield application


def test_guide_examples_see_existing_and_new_transfers(direct, application):
    examples = {"__name__": "guide"}
    exec("".join(re.findall(r"(?s)```python\n(.*?)```", GUIDE.read_text())), examples)
    bank, alice = direct.wallet(type=WalletType.ASSET), direct.wallet()
    direct.execute(build_journal_command((bank, "-5.00"), (alice, "5.00")))

    with examples["start_projection"]() as runner:
        runner.wait(first_position := direct.head(), timeout=30)
        direct.execute(build_journal_command((alice, "-1.25"), (bank, "1.25")))
        runner.wait(direct.head(), timeout=30)

    assert runner.view.by_wallet == {alice: 375, bank: -375}
    assert examples["wait_for_transfer"](first_position).position == direct.head()
    (opened,) = application.events.get(alice)
    assert (opened.originator_id, opened.originator_version) == (alice, 1)
    assert type(opened.event) is WalletOpened
    with pytest.raises(NotSupportedError):
        application.events.put([opened])
    with pytest.raises(NotSupportedError):
        application.recorder.insert_events([])


def test_row_past_the_head_is_hidden_and_a_forged_head_is_rejected(direct, application):
    recorder, wallet = application.recorder, direct.wallet()
    position = direct.head()
    direct.sql(
        "INSERT INTO counterfoil_events VALUES (%s, 2, %s, 'x', '{}')", [position + 1, wallet]
    )

    assert recorder.max_notification_id() == position
    assert recorder.select_notifications(1, 100)[-1].id == position
    assert len(recorder.select_events(wallet)) == 1

    direct.sql("UPDATE counterfoil_log_head SET position = position + 1")
    with pytest.raises(LogIntegrityError):
        next(recorder.subscribe(position))


def test_subscription_raises_for_truncation_gap_and_newer_release(direct, application):
    recorder = application.recorder
    direct.wallet()
    with pytest.raises(LogIntegrityError, match="the log ends before it"):
        next(recorder.subscribe(direct.head() + 1))

    direct.sql(
        "SET session_replication_role = replica;"
        " DELETE FROM counterfoil_events WHERE notification_id = 2"
    )
    with pytest.raises(LogIntegrityError, match="record 2: it is missing"):
        next(recorder.subscribe(topics=[WalletOpened.topic]))
    with pytest.raises(LogIntegrityError, match="record 2: it is missing"):
        recorder.select_notifications(1, 2)

    direct.sql("UPDATE counterfoil_storage_version SET version = version + 1")
    with pytest.raises(UpgradeRequiredError):
        next(recorder.subscribe())


def test_subscription_resumes_after_a_lost_connection(direct, application, monkeypatch):
    monkeypatch.setattr(subscription, "RETRY_DELAY_S", 0)
    monkeypatch.setattr(subscription, "PAGE_BYTES", 1)
    with application.recorder.subscribe() as notifications:
        assert next(notifications).id == 1
        with application.recorder.datastore.get_connection() as connection:
            backend_pid = connection.info.backend_pid
        direct.sql("SELECT pg_terminate_backend(%s, 10000)", [backend_pid])

        assert next(notifications).id == 2


def test_database_url_is_required(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BadSetting, match="DATABASE_URL is not set"):
        LedgerApplication({"DATABASE_URL": ""})
