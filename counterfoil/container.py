"""Builds the object graph from the settings."""

from functools import cached_property
from typing import Self

lazy from redis.asyncio import Redis

from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.commands.write_path.writer import Writer
from counterfoil.feature_set import FeatureSet
from counterfoil.infra.background.cursors import Cursors
from counterfoil.infra.background.effects import Effects
from counterfoil.infra.background.failures import Failures
from counterfoil.infra.background.wakeups import WakeupSender
from counterfoil.infra.files.folder import FILES_DIRECTORY_NAME, LocalFileStore
from counterfoil.infra.files.store import FileStore
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.mail.mailer import Mailer
from counterfoil.infra.sealing.proofs import Proofs
from counterfoil.infra.sealing.sealer import CheckpointWorker
from counterfoil.infra.sealing.seals import CheckpointSigner
from counterfoil.infra.sealing.signing_keys import SigningKeyStore
from counterfoil.infra.settings import FeatureSettings, Settings
from counterfoil.infra.store.appender import Appender
from counterfoil.infra.store.clock import ClockGuard
from counterfoil.infra.store.log import EventLogReader, LogTail
from counterfoil.infra.store.personal import PersonalData
from counterfoil.infra.store.postgres import Database, Datastore
from counterfoil.infra.store.recorder import Recorder
from counterfoil.infra.store.replica import Replica
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.injection import Injector
from counterfoil.projections.activity import Activity
from counterfoil.projections.balances import Balances
from counterfoil.projections.directory import AggregateIndex
from counterfoil.projections.history import History
from counterfoil.projections.people import People
from counterfoil.projections.progress import ProjectionWaiter
from counterfoil.projections.projector import Projector
from counterfoil.projections.reporting import Reporting
from counterfoil.projections.stats import Stats
from counterfoil.projections.tracking import ProjectionPositionStore
from counterfoil.projections.trail import AuditTrail
lazy from counterfoil.infra import redis_client
lazy from counterfoil.infra.files.s3 import S3FileStore  # It needs the extra `aws`.


class AsyncContainer(Injector):
    """The services of one event loop. Handlers receive those that they use, by type."""

    def __init__(self, settings: Settings, features: FeatureSet) -> None:
        assert settings.database_url
        assert settings.secret
        self.features = features
        catalog = self.features.catalog
        self.settings = settings
        self.keyring = Keyring(settings.secret)
        self.database = Database(settings.database_url)
        self.log = EventLogReader(self.database, catalog)
        self.snapshots = SnapshotRepository(self.database, catalog)
        self.clock = ClockGuard(self.database)
        self.writer = Writer(Appender(self.database.conninfo, catalog), self.keyring, self.clock)
        self.bus = CommandBus(self.writer, self.log, self.snapshots)
        self.cursors = Cursors(self.database)
        self.effects = Effects(self.database)
        self.failures = Failures(self.database)
        self.wakeup_sender = WakeupSender(self.database)
        self.mailer = Mailer(settings, self.snapshots, self.effects)
        self.personal_data = PersonalData(self.database, catalog)
        self.proofs = Proofs(self.database)
        self.projection_waiter = ProjectionWaiter(self.database)
        self.activity = Activity(self.database)
        self.people = People(self.database)
        self._create_read_models(self.database)
        self.replica: Replica | None = None
        if settings.replica_url:
            schemas = [projection.schema for projection in self.features.projections]
            self.replica = Replica(settings.replica_url, self.database, schemas)
        super().__init__([*vars(self).values(), catalog])

    def create_service(self, service_type: type) -> object:
        """Also resolve feature settings, `FileStore` and `Redis`, which come from settings."""
        if issubclass(service_type, FeatureSettings):
            return self.settings.get_section(service_type)
        if service_type is FileStore:
            return self.files
        if service_type.__name__ == "Redis":  # Reading `Redis` would import its package.
            return self.redis
        return super().create_service(service_type)

    def _create_read_models(self, database: Database) -> list[object]:
        """Set and return the read models that a replica may serve."""
        self.balances = Balances(database)
        self.aggregate_index = AggregateIndex(database)
        self.history = History(database)
        self.reporting = Reporting(database, self.log, self.balances, self.history)
        self.stats = Stats(database)
        self.audit_trail = AuditTrail(database)
        return [
            self.balances,
            self.aggregate_index,
            self.history,
            self.reporting,
            self.stats,
            self.audit_trail,
        ]

    @cached_property
    def on_replica(self) -> Self:
        """A container whose read models query the replica. `Database` remains the primary."""
        assert self.replica
        child = self.create_child()
        read_models = child._create_read_models(self.replica)
        child.override_services({type(read_model): read_model for read_model in read_models})
        child.redis = self.redis
        return child

    @cached_property
    def redis(self) -> Redis:
        assert self.settings.redis_url
        return redis_client.connect(self.settings.redis_url)

    @cached_property
    def files(self) -> FileStore:
        if not self.settings.files_url:
            return LocalFileStore(self.settings.data_path / FILES_DIRECTORY_NAME)
        return S3FileStore(self.settings.files_url)

    async def __aenter__(self) -> Self:
        await self.database.open()
        if self.replica:
            await self.replica.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.writer.close()
        await self.close_services()
        await self.projection_waiter.close()
        await self.proofs.close()
        if self.replica:
            await self.replica.close()
        await self.database.close()
        if "redis" in vars(self):
            await self.redis.aclose()


class SyncContainer:
    """The log in order, for work that runs through it without an event loop."""

    def __init__(self, settings: Settings, features: FeatureSet) -> None:
        assert settings.database_url
        assert settings.secret
        self.features = features
        catalog = self.features.catalog
        self.keyring = Keyring(settings.secret)
        self.datastore = Datastore(settings.database_url)
        self.tail = LogTail(self.datastore, self.keyring, catalog)
        self.checkpoint_signer = CheckpointSigner(
            self.datastore, self.tail, SigningKeyStore(settings)
        )
        self.checkpoint_worker = CheckpointWorker(self.checkpoint_signer, self.tail)
        self.tracking = ProjectionPositionStore(self.datastore)
        self.projector = Projector(
            self.tail, self.tracking, {p.schema: p for p in self.features.projections}
        )

    @cached_property
    def recorder(self) -> Recorder:
        return Recorder(self.datastore)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.datastore.close()
