"""Revokes the privileges that Postgres grants by default on the ledger's objects.

Those are EXECUTE for PUBLIC and the entries of `ALTER DEFAULT PRIVILEGES`, with which a hosted
Postgres exposes new tables through its HTTP API. The defaults stay, for other applications' tables.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from psycopg import Connection
from psycopg.rows import tuple_row

_OBJECT_IDS = """
SELECT oid FROM pg_namespace WHERE nspname ^@ 'counterfoil_'
UNION ALL SELECT oid FROM pg_proc WHERE proname ^@ 'counterfoil_'
UNION ALL SELECT oid FROM pg_class
WHERE relname ^@ 'counterfoil_' OR relnamespace::regnamespace::text ^@ 'counterfoil_'
"""

# `default_type` is a value of pg_default_acl.defaclobjtype.
_OBJECTS = """
WITH events AS (SELECT * FROM pg_class WHERE oid = 'counterfoil_events'::regclass),
read_model AS (
    SELECT pg_namespace.* FROM events, pg_namespace
    JOIN counterfoil_tracking ON application_name = nspname
    WHERE nspname ^@ 'counterfoil_' AND pg_namespace.oid <> events.relnamespace
),
ledger_object (id, keyword, name, default_type, namespace, owner, acl) AS (
    SELECT oid, 'SCHEMA', quote_ident(nspname), 'n', 0::oid, nspowner, nspacl FROM read_model
    UNION ALL
    SELECT oid, CASE relkind WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, oid::regclass::text,
        CASE relkind WHEN 'S' THEN 'S' ELSE 'r' END, relnamespace, relowner, relacl
    FROM pg_class WHERE relnamespace IN (SELECT oid FROM read_model)
        OR relname ^@ 'counterfoil_' AND relnamespace = (SELECT relnamespace FROM events)
    UNION ALL
    SELECT oid, 'ROUTINE', oid::regprocedure::text, 'f', pronamespace, proowner,
        coalesce(proacl, acldefault('f', proowner))
    FROM pg_proc WHERE pronamespace IN (SELECT oid FROM read_model)
        OR proname ^@ 'counterfoil_' AND pronamespace = (SELECT relnamespace FROM events)
),
target AS (
    SELECT * FROM ledger_object WHERE id <> ALL (%s::oid[]) AND pg_has_role(owner, 'USAGE')
)
"""

# No table lists the roles of `migrate --grant`, so they are recognised by their privileges.
# Supabase's and Neon's API roles keep their grants after the defaults change, so they are named.
_REVOKE_STATEMENTS = f"""
{_OBJECTS},
server_role AS (
    SELECT nspowner FROM read_model
    UNION
    SELECT grantee FROM pg_database, aclexplode(datacl), events
    WHERE datname = current_database() AND privilege_type = 'CREATE' AND grantee <> 0
        AND has_table_privilege(grantee, events.oid, 'INSERT')
        AND NOT has_table_privilege(grantee, events.oid, 'UPDATE, DELETE')
),
api_role AS (
    SELECT oid FROM pg_roles
    WHERE rolname IN ('anon', 'anonymous', 'authenticated', 'service_role') AND NOT rolcanlogin
)
SELECT format(
    'REVOKE %%s ON %%s %%s FROM %%s CASCADE', string_agg(privilege_type, ', '), keyword, name,
    CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
)
FROM target, events, aclexplode(acl) AS entry
WHERE grantee NOT IN (owner, relowner) AND grantee NOT IN (TABLE server_role) AND (
    grantee = 0 OR grantee IN (TABLE api_role) OR (grantee, privilege_type) IN (
        SELECT default_entry.grantee, default_entry.privilege_type
        FROM pg_default_acl, aclexplode(defaclacl) AS default_entry
        WHERE defaclrole IN (owner, relowner) AND defaclnamespace IN (0, namespace)
            AND defaclobjtype::text = default_type
    )
)
GROUP BY keyword, name, grantee
"""

# The functions run with the caller's privileges, so EXECUTE adds none on any table.
_GRANT_STATEMENTS = f"""
{_OBJECTS},
table_role AS (
    SELECT grantee::regrole AS role FROM ledger_object, aclexplode(acl)
    WHERE keyword = 'TABLE' AND grantee <> 0
    UNION VALUES ('pg_read_all_data'::regrole), ('pg_write_all_data')
)
SELECT format('GRANT EXECUTE ON ROUTINE %%s TO %%s', name, string_agg(role::text, ', '))
FROM target, table_role WHERE keyword = 'ROUTINE' GROUP BY name
"""

_SEARCH_PATH_IF_GLOBAL_DEFAULTS = """
SELECT current_setting('search_path') FROM pg_default_acl WHERE defaclnamespace = 0 LIMIT 1
"""


def get_object_ids(connection: Connection[Any]) -> list[int]:
    """Return the OIDs of the ledger's schemas, relations and functions."""
    with connection.cursor(row_factory=tuple_row) as cursor:
        return [object_id for (object_id,) in cursor.execute(_OBJECT_IDS)]


@contextmanager
def restrict_new_schemas(connection: Connection[Any]) -> Iterator[None]:
    """Revoke the defaults on the read models that the block creates. It may set `search_path`."""
    with connection.cursor(row_factory=tuple_row) as cursor:
        search_path_row = cursor.execute(_SEARCH_PATH_IF_GLOBAL_DEFAULTS).fetchone()
    if search_path_row is None:  # Per-schema defaults cannot apply to a new schema.
        yield
        return
    excluded_ids = get_object_ids(connection)
    yield
    connection.execute("SELECT set_config('search_path', %s, true)", search_path_row)
    revoke_default_privileges(connection, excluded_ids)


def revoke_default_privileges(connection: Connection[Any], excluded_ids: Sequence[int]) -> None:
    """Revoke the default grants on each ledger object whose OID is not in `excluded_ids`.

    Server roles keep all their privileges. Roles with a privilege on a table keep EXECUTE.
    """
    with connection.cursor(row_factory=tuple_row) as cursor:
        for query in (_REVOKE_STATEMENTS, _GRANT_STATEMENTS):
            statements = [statement for (statement,) in cursor.execute(query, [excluded_ids])]
            cursor.execute(";".join(statements), prepare=False)
