"""Several hosts on one database must share Redis, the file store and the custody key."""

from pathlib import Path

import pytest
from redis import Redis

from counterfoil.cli import environment, hosts
from counterfoil.features.custody.infra.keepers import KeyFile, get_key_path
from counterfoil.features.custody.infra.vault import Vault
from counterfoil.infra.hosts import presence
from counterfoil.infra.settings import BadSetting
from tests.features.chains.settings import replace_settings
from tests.support.direct import SECRET
from tests.support.harness import LedgerServer, get_response_data, wait_until

CHAINS = """
[[chains]]
name = "ethereum"
rpc = ["http://127.0.0.1:1"]
[[chains.tokens]]
symbol = "USDC"
contract = "0x2222222222222222222222222222222222222222"
decimals = 2
"""
"""No test here starts a listener, so the endpoint is never called."""


@pytest.fixture
def make_host(direct, servers, tmp_path, monkeypatch):
    monkeypatch.setattr(presence, "REDIS_KEY_TIMEOUT_S", 0.1)

    def build_settings(name, **overrides):
        defaults = {"data_dir": str(tmp_path / name / "data"), "redis_url": servers.redis_url}
        return replace_settings(direct.settings, **defaults | overrides)

    return build_settings


def check_refused(settings, setting_name):
    with pytest.raises(BadSetting, match=setting_name), hosts.register_server(settings):
        pass


def start_and_stop(settings):
    """Postgres releases the lock shortly after the connection closes, so wait for that."""
    with hosts.connect_database(settings) as connection:
        server_ids = set(presence.fetch_server_ids(connection))
        with hosts.register_server(settings):
            assert set(presence.fetch_server_ids(connection)) > server_ids
        wait_until(lambda: set(presence.fetch_server_ids(connection)) == server_ids)


def share_files(first_host, second_host):
    second_host.data_path.mkdir(parents=True)
    (second_host.data_path / "files").symlink_to(first_host.data_path / "files")


def create_address(settings, owner="hot"):
    return environment.run_with_container(
        settings, lambda engine: engine.get(Vault).get_or_create_address("ethereum", owner)
    )


def test_redis_can_be_replaced_only_while_no_server_runs(make_host, servers):
    other_redis_host = make_host("a", redis_url=f"{servers.redis_url}?db=9")
    start_and_stop(make_host("a"))
    with hosts.register_server(other_redis_host):
        check_refused(make_host("a"), "REDIS_URL")


def test_a_second_host_needs_the_same_file_store(make_host):
    start_and_stop(make_host("replaced"))
    with hosts.register_server(make_host("a")):
        check_refused(make_host("b"), "COUNTERFOIL_FILES_URL")
        share_files(make_host("a"), make_host("c"))
        start_and_stop(make_host("c"))


def test_a_second_host_needs_the_same_custody_key_before_any_address_exists(make_host):
    first_host, second_host = make_host("a", chains=CHAINS), make_host("b", chains=CHAINS)
    start_and_stop(make_host("replaced", chains=CHAINS))
    with hosts.register_server(first_host):
        share_files(first_host, second_host)
        check_refused(second_host, "COUNTERFOIL_CUSTODY_KEY_FILE")
        check_refused(replace_settings(second_host, custody_kms_key="alias/k"), "CUSTODY_KMS_KEY")
        assert not get_key_path(second_host).exists()
        start_and_stop(
            replace_settings(second_host, custody_key_file=str(get_key_path(first_host)))
        )


def test_a_default_backup_restores_the_custody_key(make_host, new_ledger, tmp_path):
    settings = make_host("a", chains=CHAINS)
    start_and_stop(settings)
    create_address(settings)
    custody_key = get_key_path(settings).read_bytes()
    source = LedgerServer(
        tmp_path / "a", DATABASE_URL=settings.database_url, COUNTERFOIL_SECRET=SECRET
    )
    source.cli("backup", tmp_path / "backup")
    later_address = create_address(settings, "funding")
    for path in filter(Path.is_file, (tmp_path / "backup").rglob("*")):
        assert custody_key.strip() not in path.read_bytes()

    target = new_ledger(COUNTERFOIL_SECRET=SECRET)
    key_path = target.folder / "data/custody-key"
    KeyFile(key_path).create()
    assert (
        "differs from the backup's key"
        in target.cli("restore", tmp_path / "backup", status=1).stderr
    )
    key_path.unlink()
    target.cli("restore", tmp_path / "backup")
    assert (key_path.read_bytes(), key_path.stat().st_mode & 0o777) == (custody_key, 0o600)
    restored = replace_settings(
        settings, database_url=target.env["DATABASE_URL"], data_dir=str(key_path.parent)
    )
    start_and_stop(restored)
    assert create_address(restored, "funding") == later_address != create_address(restored, "other")


def test_a_restore_without_the_custody_key_creates_no_other(make_host, new_ledger, tmp_path):
    KeyFile(key_path := tmp_path / "key").create()
    settings = make_host("a", chains=CHAINS, custody_key_file=str(key_path))
    create_address(settings)
    source = LedgerServer(
        tmp_path / "a", DATABASE_URL=settings.database_url, COUNTERFOIL_SECRET=SECRET
    )
    assert "the custody key" in source.cli("backup", tmp_path / "backup").stdout

    target = new_ledger(COUNTERFOIL_SECRET=SECRET)
    assert "No token can be spent" in target.cli("restore", tmp_path / "backup").stderr
    restored = make_host("b", chains=CHAINS, database_url=target.env["DATABASE_URL"])
    check_refused(restored, "COUNTERFOIL_CUSTODY_KEY_FILE")
    assert not get_key_path(restored).exists()
    start_and_stop(replace_settings(restored, custody_key_file=str(key_path)))


def test_commands_refuse_a_host_without_the_uploads_until_it_is_adopted(new_ledger, servers):
    redis_url = f"{servers.redis_url}?db=10"
    first = new_ledger(COUNTERFOIL_SECRET=SECRET, REDIS_URL=redis_url).start("--demo", workers=1)
    user = first.login("alice@example.com")
    get_response_data(user.post("/kyc/documents?type=PASSPORT", content=b"%PDF-1.7"))
    second = new_ledger(
        DATABASE_URL=first.env["DATABASE_URL"], COUNTERFOIL_SECRET=SECRET, REDIS_URL=redis_url
    )
    with Redis.from_url(redis_url) as redis:
        redis.flushdb()  # The heartbeat repairs this, so only the file store is refused below.
    erase_arguments = "users", "erase", user.user["id"], "--yes"
    for arguments in ["worker"], ["backup", "copy"], ["demo", "populate"], erase_arguments:
        assert "COUNTERFOIL_FILES_URL" in second.cli(*arguments, status=2).stderr
    assert "servers first" in second.cli("files", "adopt", "--yes", status=1).stderr

    first.stop()
    assert "files adopt" in second.cli("serve", "--demo", status=2).stderr
    second.cli("files", "adopt", "--yes")
    assert "COUNTERFOIL_FILES_URL" in first.cli("serve", "--demo", status=2).stderr
    second.start("--demo", workers=1)
