"""The composition root: loads the features and settings, and opens the ledger's database."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pkgutil import resolve_name
lazy from importlib.metadata import entry_points

import psycopg
from msgspec import Struct
from msgspec.structs import replace
lazy import redis

from counterfoil.audit import record
from counterfoil.container import AsyncContainer, SyncContainer
from counterfoil.domain.errors import NotFoundError
from counterfoil.domain.ledger import LedgerOpened
from counterfoil.feature import Feature
from counterfoil.feature_set import FeatureSet
from counterfoil.infra import embedded
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.settings import (
    BadSetting,
    Settings,
    load,
    load_secret,
    read_features_setting,
)
from counterfoil.infra.store import postgres, topics, versions
from counterfoil.infra.store.migrate import migrate
from counterfoil.infra.store.snapshot_rebuild import rebuild_snapshots
from counterfoil.queries.progress import ProgressDisplay, hide_progress
lazy from counterfoil.infra.redis_client import is_cluster

BUILT_IN_FEATURES = (
    "identity",
    "compliance",
    "notifications",
    "webhooks",
    "kafka",
    "importing",
    "reconciliation",
    "schedules",
    "monitors",
    "chains",
    "fx",
    "payroll",
    "escrow",
    "custody",
    "anchoring",
    "attestations",
    "erasure",
)
"""The packages of `counterfoil.features` that are loaded by default."""

ENTRY_POINT_GROUP = "counterfoil.features"


@cache
def load_features(setting: str | None) -> FeatureSet:
    """Load the built-in features, and those in `setting`, the value of `COUNTERFOIL_FEATURES`."""
    names = dict.fromkeys([*BUILT_IN_FEATURES, *(setting or "").replace(",", " ").split()])
    try:
        return FeatureSet([load_feature(name) for name in names])
    except ValueError as error:
        raise BadSetting(f"COUNTERFOIL_FEATURES: {error}") from None


def load_feature(name: str) -> Feature:
    """Import the built-in feature or the entry point `name`, or raise `ValueError`."""
    if name in BUILT_IN_FEATURES:
        built_in_feature: Feature = resolve_name(f"counterfoil.features.{name}:feature")
        return built_in_feature
    for entry_point in entry_points(group=ENTRY_POINT_GROUP, name=name):
        if isinstance(feature := entry_point.load(), Feature) and feature.name == name:
            return feature
        raise ValueError(f"{entry_point.value} is not a Feature with the name {name!r}")
    raise ValueError(f"no installed package has the entry point {name!r} in {ENTRY_POINT_GROUP}")


def load_settings(
    environ: Mapping[str, str] = os.environ, extra_features: FeatureSet | None = None
) -> Settings:
    """Load all settings, also those of `extra_features`, from `environ` and `.env`."""
    feature_sets = load_features(read_features_setting(environ)), extra_features or FeatureSet()
    section_types = [
        section_type
        for features in feature_sets
        for section_type in features.collect(lambda feature: feature.settings)
    ]
    return load(environ, dict.fromkeys(section_types))


def make_async_container(settings: Settings) -> AsyncContainer:
    return AsyncContainer(settings, load_features(settings.features))


def make_sync_container(settings: Settings) -> SyncContainer:
    return SyncContainer(settings, load_features(settings.features))


class Environment(Struct, frozen=True):
    settings: Settings
    """With the URLs and the secret filled in."""
    opened: LedgerOpened | None
    """The first record, unless the database holds no ledger yet."""
    servers: embedded.Servers | None
    migrated: list[str]
    """The migrations that were applied just now."""


@contextmanager
def prepare_ledger(
    settings: Settings,
    *,
    create: bool,
    sessions: bool = False,
    upgrade_snapshots: bool = True,
    replays_log: bool = True,
    features: FeatureSet | None = None,
    show_progress: ProgressDisplay = hide_progress,
) -> Iterator[Environment]:
    """Keep the database running and migrated for the block. `sessions` also requires Redis.

    Without `create`, a missing ledger raises `NotFoundError` before anything is created or changed.
    `features` defaults to those that `settings` names. Without `replays_log`, the log may have
    topics that they do not own, so the block must only hash, sign or copy records.
    """
    embeds_postgres = settings.database_url is None
    location = f"in {settings.data_path}" if embeds_postgres else "at DATABASE_URL"
    no_ledger_error = NotFoundError(
        f"there is no ledger {location}. Create one with `counterfoil init`,"
        " or try `counterfoil serve --demo`"
    )
    if embeds_postgres and not create and not settings.data_path.exists():
        raise no_ledger_error
    with run_embedded_servers(settings, sessions=sessions) as (settings, servers):
        assert settings.database_url
        if not embeds_postgres:
            _check_pooling(settings.database_url)
        opened = read_first_record(settings.database_url)
        if opened is None and not create:
            raise no_ledger_error
        if sessions and (redis_fault := describe_redis_fault(settings.redis_url or "")):
            raise BadSetting(redis_fault)
        settings = replace(settings, secret=load_secret(settings, create=opened is None))
        if opened:
            check_secret(settings, opened)
        features = features or load_features(settings.features)
        migrated = migrate(settings.database_url or "", features.migration_directories)
        if replays_log:
            with SyncContainer(settings, features) as container:
                with container.datastore.connect() as connection:
                    topics.check_log_topics(connection, features.catalog)
                    topics.register_topics(connection, features.topics_by_feature)
                    has_current_snapshots = versions.has_current_snapshots(connection)
                container.projector.create_tables()
                if upgrade_snapshots and not has_current_snapshots:
                    rebuild_all_snapshots(container, show_progress)
        yield Environment(settings, opened, servers, migrated)


def rebuild_all_snapshots(container: SyncContainer, show_progress: ProgressDisplay) -> int:
    """Rebuild the snapshots from the log. Return how many were replaced."""
    with show_progress("Rebuilding snapshots", container.tail.fetch_head().position) as progress:
        return rebuild_snapshots(container.datastore, container.tail, progress)


@contextmanager
def run_embedded_servers(
    settings: Settings, *, sessions: bool = False
) -> Iterator[tuple[Settings, embedded.Servers | None]]:
    """Run the embedded servers for which `settings` has no URL, and fill in their URLs."""
    embeds_postgres = settings.database_url is None
    embeds_valkey = sessions and settings.redis_url is None
    if not (embeds_postgres or embeds_valkey):
        yield settings, None
        return
    with embedded.run_servers(
        settings.data_path, postgres=embeds_postgres, valkey=embeds_valkey
    ) as servers:
        database_url = settings.database_url or servers.database_url
        redis_url = settings.redis_url or servers.redis_url
        yield replace(settings, database_url=database_url, redis_url=redis_url), servers


def read_first_record(database_url: str) -> LedgerOpened | None:
    """Return the genesis event, or None if the log is empty or its table does not exist."""
    try:
        with psycopg.connect(postgres.build_conninfo(database_url)) as connection:
            statement = "SELECT state FROM counterfoil_events ORDER BY notification_id LIMIT 1"
            row = connection.execute(statement).fetchone()
    except psycopg.errors.UndefinedTable:
        return None
    except psycopg.errors.InsufficientPrivilege:
        raise BadSetting(
            "the role in DATABASE_URL may not read the ledger."
            " As the owner, run `counterfoil migrate --grant ROLE`"
        ) from None
    except psycopg.OperationalError as error:
        raise BadSetting(f"DATABASE_URL leads to no database: {error}") from None
    return record.decode_genesis(row[0]) if row else None


def check_secret(settings: Settings, opened: LedgerOpened) -> None:
    """Raise `BadSetting` unless `settings.secret` derives the verifier key in `opened`."""
    if settings.secret is None:
        raise BadSetting(
            "COUNTERFOIL_SECRET is not set. Give it the secret that this ledger was created with,"
            " which is in the file `secret` of that host's data directory"
        )
    if Keyring(settings.secret).derive_verifier_key(opened.origin) != opened.verifier_key:
        raise BadSetting(
            f"COUNTERFOIL_SECRET (or else {settings.data_path / 'secret'})"
            " is not the secret that this ledger was created with"
        )


def _check_pooling(database_url: str) -> None:
    """Raise `BadSetting` if `database_url` is unreachable or a pooler shares its sessions."""
    try:
        keeps_sessions = postgres.has_dedicated_sessions(database_url)
    except psycopg.OperationalError as error:
        raise BadSetting(f"DATABASE_URL leads to no database: {error}") from None
    if not keeps_sessions:
        raise BadSetting(
            "DATABASE_URL leads to a pooler that shares connections between clients, which breaks"
            " the ledger's advisory locks, session settings and LISTEN. Connect to Postgres"
            " directly, or set PgBouncer's pool_mode to session"
        )


def describe_redis_fault(redis_url: str) -> str | None:
    """Return a message unless the Redis at `redis_url` is reachable and is not a cluster."""
    try:
        with redis.from_url(redis_url, socket_connect_timeout=3, socket_timeout=3) as client:
            client.ping()
            if is_cluster(client):
                return (
                    "REDIS_URL leads to a Redis Cluster, which is not supported."
                    " Use a Redis or Valkey server with cluster mode disabled"
                )
    except redis.RedisError as error:
        return f"REDIS_URL leads to no server: {error}"
    return None
