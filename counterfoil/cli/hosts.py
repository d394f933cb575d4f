"""Check that this host shares the ledger's Redis, file store and keys."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import click
import psycopg
lazy from redis import RedisError

from counterfoil.bootstrap import load_features, make_async_container
from counterfoil.cli import environment
from counterfoil.domain.errors import ConflictError, UnavailableError
from counterfoil.infra.hosts.file_store import check_file_store, register_file_store
from counterfoil.infra.hosts.lifecycle import LifecyclePolicy
from counterfoil.infra.hosts.presence import Presence, fetch_server_ids, lock_startup
from counterfoil.infra.settings import BadSetting, Settings
from counterfoil.infra.store.postgres import Row, build_conninfo

log = logging.getLogger(__name__)


@contextmanager
def register_server(settings: Settings) -> Iterator[Presence]:
    """Check this host, and mark it as running until `Presence.run_heartbeat` takes over."""
    presence = Presence(settings)
    with presence.connect() as connection:
        with lock_startup(connection):
            try:
                presence.check_redis(connection)
            except RedisError as error:
                raise BadSetting(f"the server at REDIS_URL failed: {error}") from None
            if _check_host(connection, settings, may_replace=not fetch_server_ids(connection)):
                with _tolerate_store_outage():
                    register_file_store(connection, make_async_container(settings).files)
            for policy in get_lifecycle_policies(settings):
                policy.register_host(connection, settings)
            presence.register(connection)
        yield presence


def check_shared_resources(settings: Settings) -> None:
    """Check the keys and the file store for a CLI command. Only servers register them."""
    with connect_database(settings) as connection:
        _check_host(connection, settings, may_replace=False)


def _check_host(
    connection: psycopg.Connection[Row], settings: Settings, *, may_replace: bool
) -> bool:
    """Raise `BadSetting` on a wrong resource. Return False if the file store was unreachable."""
    policies = get_lifecycle_policies(settings)
    for policy in policies:
        policy.check_host(connection, settings, may_replace=may_replace)
    upload_topics = [topic for policy in policies for topic in policy.upload_topics]
    with _tolerate_store_outage():
        file_store = make_async_container(settings).files
        check_file_store(connection, file_store, upload_topics, may_replace=may_replace)
        return True
    return False


def get_lifecycle_policies(settings: Settings) -> list[LifecyclePolicy]:
    return load_features(settings.features).catalog.get_policies(LifecyclePolicy)


def connect_database(settings: Settings) -> psycopg.Connection[Row]:
    return psycopg.connect(build_conninfo(settings.database_url or ""), autocommit=True)


@contextmanager
def _tolerate_store_outage() -> Iterator[None]:
    """Log and suppress `UnavailableError`: an S3 outage must not stop payments or backups.

    Uploads and erasures fail while it lasts.
    """
    try:
        yield
    except UnavailableError as error:
        log.warning("the store at COUNTERFOIL_FILES_URL was not checked: %s", error)


@click.group()
def files() -> None:
    """Manage the store of uploaded files."""


@files.command("adopt")
@click.confirmation_option(prompt="Files in any other store will not be read or erased. Go on?")
def adopt_file_store() -> None:
    """Make this host's file store the ledger's, after the earlier store was lost."""
    with (
        environment.open_existing_ledger() as settings,
        connect_database(settings) as connection,
        lock_startup(connection),
    ):
        if server_count := len(set(fetch_server_ids(connection))):
            raise ConflictError(f"stop this ledger's servers first: {server_count} running")
        register_file_store(connection, make_async_container(settings).files)
    click.echo("This host's file store is now the ledger's.")
