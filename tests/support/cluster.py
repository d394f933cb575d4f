"""A Postgres primary with a streaming standby."""

import subprocess
from contextlib import ExitStack, suppress

import psutil
import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from counterfoil.infra import embedded
from counterfoil.infra.embedded import accounts
from tests.support.harness import wait_until


def execute_sql(url, statement, parameters=None):
    """Execute `statement` at `url` in autocommit mode, and return its rows, if any."""
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement, parameters)
        return cursor.fetchall() if cursor.description is not None else None


def get_socket_directory(url):
    """Return a path to the socket directory that the Postgres user can access.

    When tests run as root, that user cannot traverse the parent directories.
    """
    if not accounts.is_root():
        return conninfo_to_dict(url)["host"]
    ((checkpointer,),) = execute_sql(
        url, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'"
    )
    return f"/proc/{checkpointer}/cwd"


class Cluster(ExitStack):
    def __init__(self, directory):
        super().__init__()
        self._directory = directory
        self.primary = self._start_server("primary")
        data_directory = directory / "standby" / "postgres" / "data"
        data_directory.parent.mkdir(parents=True)
        backup_command = [
            embedded.ensure_bin_directory() / "pg_basebackup",
            "--checkpoint=fast",
            "--no-sync",
        ]
        subprocess.run([*backup_command, "-d", self.primary, "-D", data_directory], check=True)
        primary_conninfo = (
            f"host={get_socket_directory(self.primary)} user=counterfoil application_name=standby"
        )
        (data_directory / "postgresql.auto.conf").write_text(
            f"primary_conninfo = '{primary_conninfo}'\n"
        )
        (data_directory / "standby.signal").touch()
        self.standby = self._start_server("standby")
        self.wait_for("standby")

    def url(self, user):
        """Return a multi-host URL with the standby first, so that clients must find the primary."""
        hosts = [conninfo_to_dict(url)["host"] for url in (self.standby, self.primary)]
        return make_conninfo(self.primary, host=",".join(hosts), user=user)

    def wait_for(self, name):
        """Set `synchronous_standby_names` to `name`, and wait until it takes effect."""
        execute_sql(self.primary, f"ALTER SYSTEM SET synchronous_standby_names = '{name}'")
        execute_sql(self.primary, "SELECT pg_reload_conf()")
        expected_rows = [("sync" if name == "standby" else "async",)]
        wait_until(
            lambda: (
                execute_sql(self.primary, "SELECT sync_state FROM pg_stat_replication")
                == expected_rows
            )
        )
        # Waiting commits are released only by the standby's next report, so trigger one.
        execute_sql(self.primary, "SELECT pg_logical_emit_message(false, 'test', '', true)")

    def stall_replication(self):
        """Suspend the WAL sender, so that later commits exist only on the primary."""
        ((sender,),) = execute_sql(self.primary, "SELECT pid FROM pg_stat_replication")
        psutil.Process(sender).suspend()

    def fail_over(self):
        """Kill the primary and promote the standby."""
        postmaster = psutil.Process(
            int((self._directory / "primary" / "postgres" / "pid").read_text())
        )
        postmaster.suspend()  # Prevent new children while they are listed.
        for process in [*postmaster.children(), postmaster]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        assert execute_sql(self.standby, "SELECT pg_promote()") == [(True,)]

    def _start_server(self, name):
        return self.enter_context(
            embedded.run_servers(self._directory / name, valkey=False)
        ).database_url
