"""`open_ledger` and `open_async_ledger`."""

import logging
import os
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import (
    AbstractAsyncContextManager,
    ExitStack,
    asynccontextmanager,
    contextmanager,
)
from functools import wraps

import msgspec
from msgspec.structs import replace

from counterfoil import bootstrap
from counterfoil.bootstrap import load_feature, load_features, load_settings
from counterfoil.container import SyncContainer
from counterfoil.domain.errors import NotFoundError
from counterfoil.feature import Feature
from counterfoil.feature_set import FeatureSet
from counterfoil.infra.settings import BadSetting, Settings, load_secret
from counterfoil.infra.settings.checks import check_postgres_urls
from counterfoil.infra.settings.declared import get_variable_name
from counterfoil.library.async_ledger import AsyncLedger
from counterfoil.library.runtime import Runtime
from counterfoil.library.sync_ledger import Ledger
from counterfoil.library.threads import ThreadGroup
from counterfoil.projections.tracking import mark_in_use

log = logging.getLogger(__name__)


@asynccontextmanager
async def open_async_ledger(
    *,
    database_url: str | None = None,
    data_directory: str | os.PathLike[str] | None = None,
    secret: str | None = None,
    create: bool = False,
    features: Sequence[Feature | str] | None = None,
    use_environment: bool = False,
) -> AsyncIterator[AsyncLedger]:
    """Open a ledger in this process, as a context manager.

    `database_url` names a Postgres database. Without it, Postgres runs from `data_directory`,
    which also holds the ledger's secret unless `secret` is given. `create` creates a ledger if
    there is none. With `use_environment`, environment variables and `.env` supply the arguments
    that are omitted. Exactly `features` are loaded, each a `Feature` or the name of a built-in or
    installed one. By default, the built-in ones are.
    """
    feature_set = None if features is None else _load_feature_set(features)
    settings = _make_settings(database_url, data_directory, secret, use_environment, feature_set)
    feature_set = feature_set or load_features(settings.features)
    preparation = _prepare_database(settings, feature_set, create)
    stack, threads = ExitStack(), ThreadGroup(1)
    try:
        runtime = Runtime(*await threads.run(lambda: stack.enter_context(preparation)))
        async with runtime.run():
            yield AsyncLedger(runtime)
    finally:
        # With one thread, this follows the preparation even if that was cancelled.
        await threads.run(stack.close)


def _make_blocking_opener[**P](
    open_async: Callable[P, AbstractAsyncContextManager[AsyncLedger]],
) -> Callable[P, Ledger]:
    @wraps(open_async, assigned=("__doc__",))
    def open_ledger(*args: P.args, **kwargs: P.kwargs) -> Ledger:
        return Ledger(open_async(*args, **kwargs))

    return open_ledger


open_ledger = _make_blocking_opener(open_async_ledger)
"""Open a blocking `Ledger`, with the arguments of `open_async_ledger`. Close it, or use `with`."""


def _load_feature_set(features: Sequence[Feature | str]) -> FeatureSet:
    if isinstance(features, str):
        raise BadSetting(f"features must be a list, such as [{features!r}]")
    try:
        return FeatureSet([load_feature(f) if isinstance(f, str) else f for f in features])
    except ValueError as error:
        raise BadSetting(f"features: {error}") from None


def _make_settings(
    database_url: str | None,
    data_directory: str | os.PathLike[str] | None,
    secret: str | None,
    use_environment: bool,
    features: FeatureSet | None,
) -> Settings:
    """Combine the arguments of `open_ledger` with the environment, and validate them."""
    if database_url == "" or data_directory == "":
        raise BadSetting("database_url and data_directory must not be empty")
    if database_url is None and data_directory is None and not use_environment:
        raise BadSetting("pass database_url, data_directory or use_environment=True")
    settings = load_settings(extra_features=features) if use_environment else Settings()
    settings = replace(
        settings,
        replica_url=None,
        database_url=database_url or settings.database_url,
        data_dir=os.fspath(data_directory or settings.data_dir),
    )
    if secret is None and not (data_directory and load_secret(settings, create=False)):
        secret = os.environ.get(get_variable_name("secret")) or None
    if secret is not None:
        try:
            secret = msgspec.convert({get_variable_name("secret"): secret}, Settings).secret
        except msgspec.ValidationError as error:
            raise BadSetting(f"secret is not valid: {error}") from None
    check_postgres_urls(settings)
    return replace(settings, secret=secret or settings.secret)


@contextmanager
def _prepare_database(
    settings: Settings, features: FeatureSet, create: bool
) -> Iterator[tuple[bootstrap.Environment, SyncContainer]]:
    """Open or create the ledger's database, and mark its projections in use for the block."""
    with ExitStack() as stack:
        try:
            environment = stack.enter_context(
                bootstrap.prepare_ledger(settings, create=create, features=features)
            )
        except NotFoundError as error:
            error.add_note("From Python, pass create=True.")
            raise
        if settings.database_url and not (environment.opened or settings.secret):
            secret_path = settings.data_path / "secret"
            log.warning(
                "keep a copy of %s: the new ledger cannot be opened without it", secret_path
            )
        container = stack.enter_context(SyncContainer(environment.settings, features))
        connection = stack.enter_context(container.datastore.connect())
        for projection in features.projections:
            mark_in_use(connection, projection.schema)
        yield environment, container
