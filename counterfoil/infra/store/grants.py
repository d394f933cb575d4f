"""Grants a database role the privileges that a server needs, which exclude altering events."""

import psycopg
from psycopg.sql import SQL, Identifier

from counterfoil.domain.errors import ConflictError, NotFoundError
from counterfoil.infra.store import migrate
from counterfoil.infra.store.postgres import Row, build_conninfo

_RESTRICTED_PRIVILEGES = {
    "counterfoil_events": "SELECT, INSERT",
    "counterfoil_migrations": "SELECT",
}

_SELECT_LEDGER_SCHEMA = """
SELECT current_database(), nspname, pg_has_role(relowner, 'USAGE') FROM pg_class
JOIN pg_namespace ON pg_namespace.oid = relnamespace
WHERE pg_class.oid = 'counterfoil_events'::regclass
"""
_TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = %s AND tablename ^@ %s"
_SEQUENCES = "SELECT sequencename FROM pg_sequences WHERE schemaname = %s AND sequencename ^@ %s"
_GRANT_EXECUTE_STATEMENTS = """
SELECT format('GRANT EXECUTE ON ROUTINE %%s TO %%s', pg_proc.oid::regprocedure, %s::text)
FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace
WHERE nspname = %s AND proname ^@ 'counterfoil_'
"""
_READ_MODELS = """
SELECT nspname FROM pg_namespace JOIN counterfoil_tracking ON application_name = nspname
WHERE nspname ^@ 'counterfoil_' AND nspname <> %s
"""
# Whoever owns the schema or the database can drop what is in it.
_MAY_ALTER_EVENTS = """
SELECT FROM pg_class AS events, pg_namespace AS home, pg_database, pg_roles AS held
WHERE events.oid = 'counterfoil_events'::regclass AND home.oid = relnamespace
    AND datname = current_database() AND pg_has_role(%s, held.oid, 'MEMBER')
    AND (rolsuper OR rolcreaterole OR held.oid IN (relowner, nspowner, datdba)
        OR has_table_privilege(held.oid, events.oid, 'UPDATE, DELETE, TRUNCATE, TRIGGER'))
"""


def grant_server_privileges(database_url: str, role: str) -> None:
    """Grant the server's privileges to `role` atomically. Run it again after each migration."""
    with psycopg.connect(build_conninfo(database_url)) as connection:
        migrate.lock(connection)
        if not connection.execute("SELECT FROM pg_roles WHERE rolname = %s", [role]).rowcount:
            raise NotFoundError(f"there is no role {role!r}: make it with CREATE ROLE ... LOGIN")
        if connection.execute(_MAY_ALTER_EVENTS, [role]).rowcount:
            raise ConflictError(
                f"the role {role!r} could alter events: it is, or belongs to, an owner,"
                " a superuser, a role that creates roles, or one with rights to change them"
            )
        ((database, ledger_schema, is_owner),) = connection.execute(_SELECT_LEDGER_SCHEMA)
        if not is_owner:
            raise ConflictError(
                "--grant needs DATABASE_URL to name the owner of the ledger's tables"
            )
        try:
            _grant_privileges(connection, database, ledger_schema, Identifier(role))
            _transfer_read_models(connection, ledger_schema, Identifier(role))
        except psycopg.errors.InsufficientPrivilege as error:
            raise ConflictError(
                f"cannot grant ({error.diag.message_primary}). The owner must own the database"
                f" too, and belong to {role!r}: GRANT it TO the owner"
            ) from None


def _grant_privileges(
    connection: psycopg.Connection[Row], database: str, ledger_schema: str, role: Identifier
) -> None:
    """Grant `role` access to the ledger's objects, and set the session user's `search_path`."""

    def grant_on(privileges: str, object_type: str, *name: str) -> None:
        statement = SQL("GRANT {} ON {} {} TO {}")
        connection.execute(
            statement.format(SQL(privileges), SQL(object_type), Identifier(*name), role)
        )

    grant_on("CONNECT, CREATE, TEMPORARY", "DATABASE", database)  # A rebuild makes schemas.
    grant_on("USAGE", "SCHEMA", ledger_schema)
    for (table,) in connection.execute(_TABLES, [ledger_schema, "counterfoil_"]):
        grant_on(
            _RESTRICTED_PRIVILEGES.get(table, "SELECT, INSERT, UPDATE, DELETE"),
            "TABLE",
            ledger_schema,
            table,
        )
    for (sequence,) in connection.execute(_SEQUENCES, [ledger_schema, "counterfoil_"]):
        grant_on("USAGE, SELECT", "SEQUENCE", ledger_schema, sequence)
    for (statement,) in connection.execute(
        _GRANT_EXECUTE_STATEMENTS, [role.as_string(), ledger_schema]
    ):
        connection.execute(statement)
    # Otherwise the role could create a schema named after the owner, first in its search_path.
    set_search_path = SQL("ALTER ROLE SESSION_USER IN DATABASE {} SET search_path = {}")
    connection.execute(set_search_path.format(Identifier(database), Identifier(ledger_schema)))


def _transfer_read_models(
    connection: psycopg.Connection[Row], ledger_schema: str, role: Identifier
) -> None:
    """Make `role` own the read models: a rebuild renames and drops them, as only an owner may."""
    for (schema,) in connection.execute(_READ_MODELS, [ledger_schema]):
        connection.execute(SQL("ALTER SCHEMA {} OWNER TO {}").format(Identifier(schema), role))
        select_own_tables = f"{_TABLES} AND tableowner = current_user"  # The rest may be in use.
        for (table,) in connection.execute(select_own_tables, [schema, ""]):
            name = Identifier(schema, table)
            connection.execute(SQL("ALTER TABLE {} OWNER TO {}").format(name, role))
