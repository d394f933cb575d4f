"""Default privileges, as a hosted Postgres sets them, expose none of the ledger's objects."""

from importlib.resources import files
from shutil import copytree

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from counterfoil.infra.store import migrate, privileges
from counterfoil.infra.store.grants import grant_server_privileges
from counterfoil.projections.balances import BALANCES
from counterfoil.projections.rebuild import rebuild
from tests.support.cluster import execute_sql
from tests.support.direct import InProcessLedger
from tests.support.harness import make_unique_name

ACCESSIBLE_OBJECTS = """
SELECT relname FROM pg_class
WHERE (relname ^@ 'counterfoil_' OR relnamespace::regnamespace::text ^@ 'counterfoil_')
    AND CASE relkind WHEN 'S' THEN has_sequence_privilege(%(role)s, oid, 'USAGE, SELECT, UPDATE')
    ELSE has_table_privilege(%(role)s, oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER') END
UNION SELECT proname FROM pg_proc
WHERE proname ^@ 'counterfoil_' AND has_function_privilege(%(role)s, oid, 'EXECUTE')
UNION SELECT nspname FROM pg_namespace
WHERE nspname ^@ 'counterfoil_' AND has_schema_privilege(%(role)s, oid, 'USAGE, CREATE')
"""


def create_role(database_url, *, default_scope=None):
    role = make_unique_name("role_")
    execute_sql(database_url, f"CREATE ROLE {role} LOGIN")
    if default_scope is not None:
        for object_type in ("TABLES", "SEQUENCES", "FUNCTIONS", "SCHEMAS"):
            scope = "" if object_type == "SCHEMAS" else default_scope
            execute_sql(
                database_url,
                f"ALTER DEFAULT PRIVILEGES {scope} GRANT ALL ON {object_type} TO {role}",
            )
    return role


def get_accessible_objects(database_url, role):
    return {name for (name,) in execute_sql(database_url, ACCESSIBLE_OBJECTS, {"role": role})}


@pytest.mark.parametrize("default_scope", ["", "IN SCHEMA public"])
def test_a_new_ledger_and_a_rebuild_expose_nothing(new_database, default_scope):
    database_url = new_database()
    api_role = create_role(database_url, default_scope=default_scope)
    with InProcessLedger(database_url) as ledger:
        ledger.execute(ledger.opening())
        rebuild(ledger.store.tail, ledger.store.tracking, [BALANCES])
    assert get_accessible_objects(database_url, api_role) == set()


def test_an_existing_ledger_keeps_only_server_roles_and_manual_grants(new_database, monkeypatch):
    database_url = new_database()
    api_role = create_role(database_url, default_scope="")
    server_role, analyst_role = create_role(database_url), create_role(database_url)
    execute_sql(database_url, f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {server_role}")
    execute_sql(database_url, "CREATE TABLE orders ()")
    with monkeypatch.context() as patch:
        patch.setattr(privileges, "revoke_default_privileges", lambda *_: None)
        with InProcessLedger(database_url) as ledger:
            ledger.execute(ledger.opening())
    grant_server_privileges(database_url, server_role)
    grant_server_privileges(database_url, create_role(database_url))  # Takes over the read models.
    execute_sql(database_url, f"GRANT SELECT ON counterfoil_head TO {analyst_role}")
    execute_sql(database_url, "DELETE FROM counterfoil_migrations WHERE name ^@ '0022'")
    server_objects = get_accessible_objects(database_url, server_role)
    assert "counterfoil_events" in get_accessible_objects(database_url, api_role)

    migrate.migrate(database_url)

    assert get_accessible_objects(database_url, api_role) == set()
    assert get_accessible_objects(database_url, server_role) == server_objects
    assert {"counterfoil_head", "counterfoil_check_version"} <= get_accessible_objects(
        database_url, analyst_role
    )
    assert execute_sql(
        make_conninfo(database_url, user=api_role), "SELECT count(*) FROM orders"
    ) == [(0,)]


def test_a_later_migration_restricts_only_its_own_objects(new_database, monkeypatch, tmp_path):
    database_url = new_database()
    api_role = create_role(database_url, default_scope="IN SCHEMA public")
    migrate.migrate(database_url)
    analyst_role = create_role(database_url, default_scope="IN SCHEMA public")
    execute_sql(database_url, f"GRANT SELECT ON counterfoil_events TO {analyst_role}")
    copytree(files("counterfoil.infra.store") / "migrations", tmp_path / "migrations")
    (tmp_path / "migrations/9999_later.sql").write_text(
        "CREATE TABLE counterfoil_later (id serial);"
        " CREATE FUNCTION counterfoil_get_one() RETURNS int LANGUAGE sql RETURN 1"
    )
    monkeypatch.setattr(migrate, "files", lambda _: tmp_path)

    assert migrate.migrate(database_url) == ["9999_later.sql"]

    assert get_accessible_objects(database_url, api_role) == set()
    expected_objects = {"counterfoil_events", "counterfoil_get_one"}
    assert get_accessible_objects(database_url, analyst_role) == expected_objects


def test_a_restore_of_an_older_schema_exposes_nothing(new_database):
    database_url = new_database()
    api_role = create_role(database_url, default_scope="IN SCHEMA public")
    scripts = (files("counterfoil.infra.store") / "migrations").iterdir()
    with psycopg.connect(database_url) as connection:
        migrate.apply(connection, only=[script.name for script in scripts if script.name < "0013"])
        migrate.apply(connection)
    assert get_accessible_objects(database_url, api_role) == set()
