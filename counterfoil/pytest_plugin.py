"""pytest fixtures that give a test an empty ledger. See docs/testing.md.

pytest imports this module in every run, so all else is imported lazily.
"""

from collections.abc import Iterator, Sequence

import pytest

lazy from counterfoil.feature import Feature
lazy from counterfoil.infra import embedded
lazy from counterfoil.library.opening import open_ledger
lazy from counterfoil.library.sync_ledger import Ledger
lazy from counterfoil.library.templates import LedgerLocation, TemplateDatabase


@pytest.fixture(scope="session")
def counterfoil_postgres_url(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """A temporary Postgres. Override it with the URL of a role that may create databases."""
    with embedded.run_servers(tmp_path_factory.mktemp("counterfoil"), valkey=False) as servers:
        assert servers.database_url
        yield servers.database_url


@pytest.fixture(scope="session")
def _counterfoil_template(counterfoil_postgres_url: str) -> Iterator[TemplateDatabase]:
    with TemplateDatabase(counterfoil_postgres_url) as template:
        yield template


@pytest.fixture
def counterfoil_features() -> Sequence[Feature | str]:
    """The features of `counterfoil_ledger`: none. Override it with `Feature` objects or names."""
    return ()


@pytest.fixture
def counterfoil_options(
    _counterfoil_template: TemplateDatabase, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[LedgerLocation]:
    """Keyword arguments with which `open_ledger` or `open_async_ledger` opens the test's ledger."""
    with _counterfoil_template.clone(tmp_path_factory.mktemp("counterfoil")) as location:
        yield location


@pytest.fixture
def counterfoil_ledger(
    counterfoil_options: LedgerLocation, counterfoil_features: Sequence[Feature | str]
) -> Iterator[Ledger]:
    """An open, empty ledger in its own database, which is dropped after the test."""
    with open_ledger(**counterfoil_options, features=counterfoil_features) as ledger:
        yield ledger
