import stat
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg
import pytest
import redis

from counterfoil.infra.embedded import EmbeddedError, ensure_bin_directory, run_servers, shortcut

OWNER_SCRIPT = """
import pathlib, sys
from counterfoil.infra.embedded import run_servers
with run_servers(pathlib.Path(sys.argv[1])) as servers:
    print(servers.database_url, flush=True)
    sys.stdin.read()
"""


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    """Too long for a socket path, needs URL escaping, and is inside a private directory."""
    return tmp_path_factory.mktemp("embedded") / ("my books, 100% & more " * 5) / "data"


def fetch_scalar(url, sql):
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql)
        return cursor.fetchone()[0] if cursor.description else None


def get_server_process(data_dir, name):
    return psutil.Process(int((data_dir / name / "pid").read_text()))


def is_dead(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def kill_processes(*processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    wait_until(lambda: all(map(is_dead, processes)))


@contextmanager
def run_owner_process(data_dir):
    """Start a subprocess that stays inside `running(data_dir)` until the block exits."""
    command = [sys.executable, "-c", OWNER_SCRIPT, data_dir]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield process


def test_servers_are_durable_private_and_reachable(data_dir):
    expected = {
        "fsync": "on",
        "synchronous_commit": "on",
        "listen_addresses": "",
        "server_encoding": "UTF8",
        "is_superuser": "on",
        "shared_buffers": "512MB",
    }
    with run_servers(data_dir) as servers:
        url = servers.database_url
        assert {name: fetch_scalar(url, f"SHOW {name}") for name in expected} == expected
        psql = [ensure_bin_directory() / "psql", "-XAtc", "SELECT current_database()", url]
        assert subprocess.check_output(psql) == b"counterfoil\n"
        with redis.from_url(servers.redis_url) as cache:
            assert cache.config_get("port") == {"port": "0"}
        assert 0 not in get_server_process(data_dir, "postgres").uids()
    assert stat.S_IMODE(data_dir.stat().st_mode) == 0o700


def test_data_and_url_survive_a_clean_stop(data_dir, monkeypatch):
    with run_servers(data_dir, valkey=False) as first:
        fetch_scalar(first.database_url, "CREATE TABLE kept AS SELECT 7")
        assert first.redis_url is None
    assert (data_dir / "postgres/log").read_text().endswith("database system is shut down\n")

    monkeypatch.chdir(data_dir.parent)
    with run_servers(Path("data"), valkey=False) as second:
        assert second.database_url == first.database_url
        assert fetch_scalar(second.database_url, "TABLE kept") == 7


def test_last_owner_to_exit_stops_the_servers(data_dir):
    with run_owner_process(data_dir) as first:
        first.stdout.readline()
        processes = [
            get_server_process(data_dir, "postgres"),
            get_server_process(data_dir, "valkey"),
        ]
        with run_servers(data_dir, valkey=False) as servers:
            first.communicate()
            assert fetch_scalar(servers.database_url, "SELECT 1") == 1
            assert not any(map(is_dead, processes))
    wait_until(lambda: all(map(is_dead, processes)))


def test_two_first_starts_share_one_server(tmp_path):
    with run_owner_process(tmp_path) as first_owner, run_owner_process(tmp_path) as second_owner:
        urls = [process.stdout.readline().strip() for process in (first_owner, second_owner)]
        assert len({fetch_scalar(url, "SELECT pg_postmaster_start_time()") for url in urls}) == 1
        postmaster = get_server_process(tmp_path, "postgres")
    wait_until(lambda: is_dead(postmaster))


@pytest.mark.parametrize("kill_target", ["owner", "postmaster", "everything"])
def test_next_start_recovers_from_a_kill(data_dir, kill_target):
    with run_owner_process(data_dir) as first:
        fetch_scalar(
            first.stdout.readline().strip(), f"CREATE TABLE after_{kill_target} AS SELECT 7"
        )
        postmaster = get_server_process(data_dir, "postgres")
        server_processes = [
            postmaster,
            *postmaster.children(),
            get_server_process(data_dir, "valkey"),
        ]
        first.kill()
    if kill_target == "postmaster":
        server_processes[1].suspend()  # Like a busy backend, it will not exit by itself.
        kill_processes(postmaster)
    elif kill_target == "everything":
        kill_processes(*server_processes)

    with run_servers(data_dir) as servers:
        assert fetch_scalar(servers.database_url, f"TABLE after_{kill_target}") == 7
    wait_until(lambda: all(map(is_dead, server_processes)))


def test_unrelated_process_with_a_reused_pid_is_not_killed(data_dir):
    with run_servers(data_dir):
        pass
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as unrelated_process:
        for name in ("postgres/pid", "postgres/data/postmaster.pid", "valkey/pid"):
            (data_dir / name).write_text(f"{unrelated_process.pid}\n")
        with run_servers(data_dir) as servers:
            assert fetch_scalar(servers.database_url, "SELECT 1") == 1
        assert unrelated_process.poll() is None


def test_interrupted_first_start_is_redone(tmp_path):
    with run_owner_process(tmp_path) as first:
        wait_until(lambda: any(tmp_path.glob("postgres/*/PG_VERSION")))
        process = psutil.Process(first.pid)
        kill_processes(process, *process.children())
    with run_servers(tmp_path) as servers:
        assert fetch_scalar(servers.database_url, "SELECT current_database()") == "counterfoil"


def test_revive_restarts_only_what_has_died(data_dir):
    with run_servers(data_dir) as servers:
        postmaster = get_server_process(data_dir, "postgres")
        kill_processes(get_server_process(data_dir, "valkey"))
        servers.restart_dead_servers()
        assert get_server_process(data_dir, "postgres") == postmaster
        with redis.from_url(servers.redis_url) as cache:
            assert cache.ping()

        kill_processes(postmaster)
        servers.restart_dead_servers()
        assert fetch_scalar(servers.database_url, "SELECT 1") == 1


def test_shortcut_path_in_use_is_skipped(data_dir, tmp_path, monkeypatch):
    monkeypatch.setattr(shortcut, "LINKS", tmp_path)
    link = shortcut.acquire_short_path(data_dir)
    link.unlink()
    link.symlink_to(tmp_path)
    assert shortcut.acquire_short_path(data_dir).readlink() == data_dir


def test_startup_error_names_its_cause(tmp_path):
    (tmp_path / "postgres/data").mkdir(parents=True, mode=0o700)
    with pytest.raises(EmbeddedError, match=r"postgresql\.conf"), run_servers(tmp_path):
        pass


def test_file_is_rejected_as_a_data_directory(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(EmbeddedError, match="File exists"), run_servers(tmp_path / "file"):
        pass
