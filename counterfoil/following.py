"""The ledger as a read-only `eventsourcing` application, for subscriptions and projections."""

from functools import partial
from typing import Any, NoReturn

from eventsourcing.application import Application
from eventsourcing.persistence import (
    InfrastructureFactory,
    JSONTranscoder,
    Mapper,
    NotSupportedError,
    StoredEvent,
)
from eventsourcing.popo import POPOFactory
from eventsourcing.utils import Environment, EnvType
from msgspec.structs import astuple

from counterfoil.audit import record
from counterfoil.bootstrap import load_features, load_settings
from counterfoil.domain.catalog import Catalog
from counterfoil.domain.model import Event, Id, RecordedEvent
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.settings import BadSetting, load_secret
from counterfoil.infra.store.log import verify_head
from counterfoil.infra.store.postgres import Datastore
from counterfoil.infra.store.recorder import Recorder

__all__ = ["LedgerApplication", "LedgerEvent"]


class LedgerEvent(RecordedEvent[Event], frozen=True, gc=False):
    """A `RecordedEvent` with the attributes that the library expects. `private` is None."""

    @property
    def originator_id(self) -> Id:
        return self.stream

    @property
    def originator_version(self) -> int:
        return self.version


class RecordMapper(Mapper[str]):
    """Decodes records, and upcasts those of an older schema."""

    def __init__(self, catalog: Catalog) -> None:
        super().__init__(JSONTranscoder())
        self._catalog = catalog

    def to_domain_event(self, stored_event: StoredEvent) -> LedgerEvent:
        recorded_event = record.decode_record(
            record.parse_record(stored_event.state), None, self._catalog
        )
        return LedgerEvent(*astuple(recorded_event))

    def to_stored_event(self, domain_event: Any) -> NoReturn:
        raise NotSupportedError("the application is read-only: execute a ledger command to write")


class LedgerApplication(Application[str]):
    """Reads the ledger at `DATABASE_URL`. Values in `env` override the process environment."""

    name = "counterfoil"
    log_section_size = 1_000

    def __init__(self, env: EnvType | None = None) -> None:
        self._settings = load_settings(self.construct_env(self.name, env))
        if not self._settings.database_url:
            raise BadSetting(
                "DATABASE_URL is not set. For the embedded Postgres of a running server,"
                " set it to the output of `counterfoil database-url`"
            )
        self._datastore = Datastore(self._settings.database_url)
        super().__init__(env)

    def construct_factory(self, env: Environment) -> InfrastructureFactory[Any]:
        """Ignore `PERSISTENCE_MODULE`, which configures the caller's own views."""
        return POPOFactory(Environment(self.name, {}))

    def construct_mapper(self) -> RecordMapper:
        return RecordMapper(load_features(self._settings.features).catalog)

    def construct_recorder(self) -> Recorder:
        secret = load_secret(self._settings, create=False)
        return Recorder(self._datastore, partial(verify_head, Keyring(secret)) if secret else None)

    def close(self) -> None:
        super().close()
        self._datastore.close()
