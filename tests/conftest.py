import gc
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from threading import Barrier

import psycopg
import pytest
from hypothesis import settings
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from counterfoil.bootstrap import BUILT_IN_FEATURES
from counterfoil.infra import embedded
from counterfoil.infra.embedded import postgres
from tests.support import leaks
from tests.support.anvil import running as running_anvil
from tests.support.direct import InProcessLedger
from tests.support.harness import LedgerServer, get_response_data, make_unique_name

SHARED_POSTGRES_SETTINGS = {
    "full_page_writes": "off",
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "fsync": "off",
    "shared_buffers": "128MB",
    "autovacuum": "off",
}
REMOVABLE_FEATURES = {"escrow"}
"""The names that `requires` accepts, so that a misspelled name cannot deselect a test."""

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(config, items):
    """Deselect each test whose `requires` marker names a feature that is not built in."""
    selected, deselected = [], []
    for item in items:
        names = {name for marker in item.iter_markers("requires") for name in marker.args}
        if unknown_names := names - REMOVABLE_FEATURES:
            raise pytest.UsageError(
                f"{item.nodeid} requires {min(unknown_names)!r}, which is not in REMOVABLE_FEATURES"
            )
        (selected if names.issubset(BUILT_IN_FEATURES) else deselected).append(item)
    config.hook.pytest_deselected(items=deselected)
    # The longest tests go first, so that no worker is left running one alone at the end.
    items[:] = sorted(selected, key=lambda item: item.path.parent.name != "upgrade")


def pytest_collection_finish():
    gc.freeze()  # Otherwise each full collection traverses every imported module.


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """The embedded Postgres and Valkey servers that all tests share.

    This Postgres skips `fsync`, which only a power failure needs. Tests of crashes and of the
    embedded servers start their own, with the real settings.
    """
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            for name, value in SHARED_POSTGRES_SETTINGS.items():
                patch.setitem(postgres.FORCED_SETTINGS, name, value)
            running = stack.enter_context(embedded.run_servers(tmp_path_factory.mktemp("servers")))
        yield running


@pytest.fixture(scope="session")
def new_database(servers):
    """A factory that creates a database, empty or from a `template`, and returns its URL."""

    def create(template="template1"):
        name = make_unique_name("test_")
        with psycopg.connect(servers.database_url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return make_conninfo(servers.database_url, dbname=name)

    return create


def _stop_and_check_leaks(ledger, servers):
    """Stop `ledger`. Fail if its records hold an email or a secret, or its log a secret."""
    try:
        url = ledger.env.get("DATABASE_URL", "")
        if not url and ledger.process and ledger.process.poll() is None:
            url = ledger.cli("database-url").stdout.strip()
        elif conninfo_to_dict(servers.database_url)["host"] not in url:
            url = None  # The URL is fictitious, or the ledger's embedded Postgres has stopped.
        record_leaks = url and leaks.scan_records(url)
    finally:
        ledger.stop()
    assert not record_leaks, f"the event log holds {record_leaks}"
    if ledger.log_path.exists():
        log_leaks = leaks.scan_log(ledger.log_path.read_text(errors="replace"))
        assert not log_leaks, f"{ledger.log_path} holds {log_leaks}"


def _provide_ledger_factory(servers, new_database, tmp_path_factory):
    with ExitStack() as stack:

        def create(*, embedded=False, **environment):
            if not embedded:
                environment.setdefault("DATABASE_URL", new_database())
                environment.setdefault("REDIS_URL", servers.redis_url)
            ledger = LedgerServer(tmp_path_factory.mktemp("ledger"), **environment)
            stack.callback(_stop_and_check_leaks, ledger, servers)
            return ledger

        yield create


new_ledger = pytest.fixture(_provide_ledger_factory, name="new_ledger")
"""A factory of uninitialised, unstarted `LedgerServer`s, which are stopped after the test."""
new_module_ledger = pytest.fixture(
    _provide_ledger_factory, name="new_module_ledger", scope="module"
)
new_session_ledger = pytest.fixture(
    _provide_ledger_factory, name="new_session_ledger", scope="session"
)


@pytest.fixture(scope="session")
def demo(new_session_ledger):
    """A shared demo server with two workers. Each test must create its own users and wallets."""
    return new_session_ledger().start("--demo")


@pytest.fixture
def service(demo):
    """An `ApiClient` of the demo server, with a service API key."""
    return demo.service


@pytest.fixture(scope="module")
def anvil():
    """An EVM node that mines each transaction immediately."""
    with running_anvil() as node:
        yield node


@pytest.fixture(scope="session")
def public_data():
    """The directory of public data sets. Skips the test if it is absent."""
    data_directory = Path(__file__).parents[2] / "shared" / "data"
    if not data_directory.is_dir():
        pytest.skip("the public data sets are not beside this checkout")
    return data_directory


@pytest.fixture(scope="session")
def migrated_template(new_database):
    """The name of a database that has every table, and no ledger."""
    with InProcessLedger(url := new_database()):
        return conninfo_to_dict(url)["dbname"]


@pytest.fixture
def direct(new_database, migrated_template):
    """A new in-process ledger, with no server."""
    with InProcessLedger(new_database(migrated_template)) as ledger:
        ledger.execute(ledger.opening())
        yield ledger
        assert not leaks.scan_records(ledger.settings.database_url)


@pytest.fixture(scope="module")
def moto_url():
    """The URL of a local moto server, which mocks AWS."""
    from moto.server import ThreadedMotoServer  # Slow to import, and few tests need it.

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def local_aws(moto_url, monkeypatch):
    """Configure boto3 so that it can reach only the moto server."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in {
        "AWS_ENDPOINT_URL": moto_url,
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "no_proxy": "127.0.0.1",
    }.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(scope="session")
def admin(demo):
    return demo.admin()


@pytest.fixture(scope="session")
def root(demo):
    return demo.super_admin()


@pytest.fixture(scope="session")
def carol(demo):
    """A shared user. Each test opens her wallets in its own `asset_code`."""
    return demo.new_user()


@pytest.fixture(scope="session")
def dave(demo):
    return demo.new_user()


@pytest.fixture
def new_asset(service):
    def register_asset(decimals=2):
        code = make_unique_name("T").upper()
        get_response_data(
            service.post("/admin/assets", json={"code": code, "decimals": decimals}), 201
        )
        return code

    return register_asset


@pytest.fixture
def asset_code(new_asset):
    """An asset with two decimals and no fee, which no other test uses."""
    return new_asset()


@pytest.fixture
def open_user_wallet(service, asset_code):
    def open_wallet(user, balance=None):
        return service.wallet(asset_code, balance, ownerId=user.user["id"])

    return open_wallet


@pytest.fixture
def run_concurrently():
    """Return a function that runs `attempt(0)` to `attempt(count - 1)` in parallel threads."""

    def run_attempts(count, attempt):
        barrier = Barrier(count)

        def run_attempt(index):
            barrier.wait()
            return attempt(index)

        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(run_attempt, range(count)))

    return run_attempts


@pytest.fixture(scope="session")
def new_key(demo, root, admin):
    """Return a factory of clients, each with a new key of the `service` account and `limits`."""

    def issue_key(**limits):
        response = root.post("/admin/keys", json={"name": "tests", **limits})
        get_response_data(admin.approve(response))
        return demo.client(get_response_data(response)["key"])

    return issue_key
