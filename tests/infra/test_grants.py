"""The role that `migrate --grant` sets up."""

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from counterfoil.domain.errors import ConflictError, NotFoundError
from counterfoil.infra.store.grants import grant_server_privileges
from counterfoil.infra.store.migrate import migrate
from counterfoil.projections.balances import BALANCES
from counterfoil.projections.rebuild import rebuild
from tests.support.cluster import execute_sql
from tests.support.direct import InProcessLedger
from tests.support.harness import make_unique_name

ALTERATIONS = [
    "UPDATE counterfoil_events SET topic = ''",
    "DELETE FROM counterfoil_events",
    "TRUNCATE counterfoil_events",
    "DROP TABLE counterfoil_events",
    "DROP TRIGGER append_only ON counterfoil_events",
    "ALTER TABLE counterfoil_events DISABLE TRIGGER append_only",
    "DROP FUNCTION counterfoil_refuse_change CASCADE",
]


@pytest.fixture
def role(servers):
    execute_sql(servers.database_url, f"CREATE ROLE {(name := make_unique_name('server_'))} LOGIN")
    return name


def test_server_role_writes_and_rebuilds_but_cannot_alter_events(direct, role):
    grant_server_privileges(direct.settings.database_url, role)
    with InProcessLedger(make_conninfo(direct.settings.database_url, user=role)) as server:
        wallet = server.wallet()
        rebuild(server.store.tail, server.store.tracking, [BALANCES])
        assert server.fetch_projected_balance_minor(wallet) == 0
        for statement in ALTERATIONS:
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                server.sql(statement)


def test_grant_and_migrate_errors_name_the_cause(direct, new_database, role):
    url = direct.settings.database_url
    with pytest.raises(ConflictError, match="could alter events"):
        grant_server_privileges(url, "counterfoil")
    with pytest.raises(NotFoundError, match="no role"):
        grant_server_privileges(url, "absent")
    with pytest.raises(ConflictError, match="the owner of the ledger's tables"):
        grant_server_privileges(make_conninfo(url, user=role), role)
    with pytest.raises(ConflictError, match="migrate --grant"):
        migrate(make_conninfo(new_database(), user=role))
    direct.sql(f"GRANT pg_write_all_data TO {role}")
    with pytest.raises(ConflictError, match="could alter events"):
        grant_server_privileges(url, role)
