"""Opening and closing a ledger, its background work, and its use beside a server."""

import asyncio
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import gift_cards
import psycopg
import pytest
from gift_cards.commands import IssueGiftCard
from gift_cards.domain import GiftCard

import counterfoil
from tests.library.support import make_transaction, open_wallets
from tests.support.harness import build_clock_offset_sql, wait_until

COMMIT_COUNT = (
    "SELECT count(DISTINCT xmin::text) FROM counterfoil_events WHERE notification_id > %s"
)


def fetch_value(options, statement, *parameters):
    with psycopg.connect(options["database_url"]) as connection:
        return connection.execute(statement, parameters).fetchone()[0]


def test_import_loads_no_other_module():
    script = (
        "import sys, counterfoil.pytest_plugin;"
        "print(sorted(name for name in sys.modules if name.startswith(('counterfoil', 'psycopg'))))"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)

    assert output == "['counterfoil', 'counterfoil.pytest_plugin']\n"


def test_tasks_share_commits(counterfoil_options):
    async def post_concurrently():
        async with counterfoil.open_async_ledger(**counterfoil_options) as ledger:
            bank = await ledger.open_wallet(name="bank", currency="EUR", type="ASSET")
            shop = await ledger.open_wallet(name="shop", currency="EUR")
            transactions = await asyncio.gather(
                *(ledger.post_transaction(**make_transaction(bank, shop, 1)) for _ in range(100))
            )
            assert [wallet.balance async for wallet in ledger.list_wallets()] == [100, 100]
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return transactions[0].position - 1

    assert fetch_value(counterfoil_options, COMMIT_COUNT, asyncio.run(post_concurrently())) == 1


def test_threads_share_commits_and_cannot_overdraw(ledger, counterfoil_options):
    bank, shop = open_wallets(ledger, 30)
    position, barrier = next(ledger.list_transactions()).position, threading.Barrier(40)

    def withdraw():
        barrier.wait()
        ledger.post_transaction(**make_transaction(shop, bank, 1))

    with ThreadPoolExecutor(40) as executor:
        futures = [executor.submit(withdraw) for _ in range(40)]

    assert [future.exception().code for future in futures if future.exception()] == [
        "INSUFFICIENT_FUNDS"
    ] * 10
    assert ledger.get_balance(shop.id).balance == 0
    assert fetch_value(counterfoil_options, COMMIT_COUNT, position) < 30


def test_timers_run_and_closing_stops_everything(counterfoil_options):
    threads = set(threading.enumerate())
    with counterfoil.open_ledger(**counterfoil_options, features=[gift_cards.feature]) as ledger:
        (_, buyer), (_, merchant) = open_wallets(ledger, 100), open_wallets(ledger)
        expires_at = datetime.now(UTC) + timedelta(hours=1)
        with pytest.raises(counterfoil.InvalidInputError, match="float"):
            ledger.execute(IssueGiftCard(buyer.id, merchant.id, 50.0, expires_at))
        for _ in range(2):
            command = IssueGiftCard(buyer.id, merchant.id, "50.00", expires_at)
            result = ledger.execute(command, idempotency_key="card")
        ledger.place_hold(wallet_id=buyer.id, amount=20, expires_at=expires_at, idempotency_key="h")
        assert (result.replayed, ledger.get_balance(buyer.id).available) == (True, 30)

        with psycopg.connect(counterfoil_options["database_url"]) as connection:
            connection.execute(build_clock_offset_sql("2 hours"))
        wait_until(lambda: ledger.get_balance(buyer.id).available == 100)
        card_id = next(ledger.list_events(topics=["gift_card.issued"])).subject_id
        assert ledger.get_aggregate(GiftCard, card_id).is_expired
        assert "gift_cards" in ledger.verify().compared

    assert set(threading.enumerate()) <= threads
    connection_count = (
        "SELECT count(*) FROM pg_stat_activity"
        " WHERE datname = current_database() AND application_name = 'counterfoil'"
    )
    wait_until(lambda: fetch_value(counterfoil_options, connection_count) == 0)
    ledger.close()
    with pytest.raises(RuntimeError, match="closed"):
        ledger.get_balance(buyer.id)
    with pytest.raises(counterfoil.BadSetting, match=r"gift_card\."):
        counterfoil.open_ledger(**counterfoil_options)


def test_environment_is_ignored_unless_requested(counterfoil_options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("COUNTERFOIL_FEATURES=absent\n")
    monkeypatch.setenv("DATABASE_URL", counterfoil_options["database_url"])

    counterfoil.open_ledger(**counterfoil_options).close()
    with pytest.raises(counterfoil.BadSetting, match="absent"):
        counterfoil.open_ledger(use_environment=True)
    with pytest.raises(counterfoil.BadSetting, match="pass database_url"):
        counterfoil.open_ledger()
    with pytest.raises(counterfoil.NotFoundError, match="create=True"):
        counterfoil.open_ledger(data_directory="missing")
    with pytest.raises(counterfoil.BadSetting, match="not the secret"):
        counterfoil.open_ledger(**counterfoil_options | {"secret": "x" * 32})
    assert [path.name for path in tmp_path.iterdir()] == [".env"]


def test_first_program_imports_no_feature_or_server_module(counterfoil_options, tmp_path):
    source = Path(__file__).with_name("first_program.py").read_text()
    database_argument = f"database_url={counterfoil_options['database_url']!r}"
    source = source.replace('"data"', f"{str(tmp_path)!r}, {database_argument}")

    subprocess.run([sys.executable, "-c", source], check=True)


def test_exactly_the_named_features_are_loaded(counterfoil_options):
    counterfoil.open_ledger(**counterfoil_options, features=["kafka", gift_cards.feature]).close()

    statement = "SELECT array_agg(name) FROM counterfoil_features"
    assert fetch_value(counterfoil_options, statement) == ["gift_cards"]  # Kafka has no events.
    with counterfoil.open_ledger(**counterfoil_options, features=["payroll"]):
        assert sorted(fetch_value(counterfoil_options, statement)) == ["gift_cards", "payroll"]


@pytest.mark.parametrize(
    ("features", "message"),
    [(["absent"], "'absent'"), ("payroll", "must be a list"), (["kafka", "kafka"], "kafka")],
)
def test_invalid_features_are_refused(tmp_path, features, message):
    with pytest.raises(counterfoil.BadSetting, match=message):
        counterfoil.open_ledger(data_directory=tmp_path, features=features)


def test_server_and_command_line_use_a_created_ledger(counterfoil_options, new_ledger):
    server = new_ledger(
        DATABASE_URL=counterfoil_options["database_url"],
        COUNTERFOIL_SECRET=counterfoil_options["secret"],
    )
    with counterfoil.open_ledger(**counterfoil_options) as ledger:
        _, shop = open_wallets(ledger, 10)
        _, supplier = open_wallets(ledger)
        create_user = ("users", "create", "--email", "root@example.com", "--role", "SUPER_ADMIN")
        server.cli(*create_user, "--password-stdin", stdin="A-long-password-1!")
        service = server.start(workers=1).service

        assert service.transfer(shop.id, supplier.id, "4.00", currency="EUR").status_code == 201
        assert ledger.get_statement(shop.id).closing_balance == 6
        ledger.post_transaction(**make_transaction(shop, supplier, 1))
        assert service.balance(supplier.id) == "5.00"
        assert ledger.verify().ok


def test_ledger_outlives_the_main_thread_and_closes_at_exit(counterfoil_options):
    options = counterfoil_options | {"data_directory": str(counterfoil_options["data_directory"])}
    script = f"""
import threading, counterfoil
ledger = counterfoil.open_ledger(**{options!r})
def use_ledger():
    threading.main_thread().join()
    ledger.open_wallet(name="late", currency="EUR")
    print([wallet.name for wallet in ledger.list_wallets()])
threading.Thread(target=use_ledger).start()
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, timeout=60
    )

    assert (result.stdout, result.stderr) == ("['late']\n", "")
    (checkpoint_path,) = counterfoil_options["data_directory"].glob("checkpoint-*")
    assert checkpoint_path.read_text().splitlines()[1] == "3"
