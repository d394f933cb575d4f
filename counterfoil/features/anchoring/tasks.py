"""Chooses the next root to publish on each network, and submits it."""

import asyncio
import logging
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime, timedelta

from counterfoil.audit.checkpoint import parse_checkpoint
from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain.model import derive_id
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.features.anchoring.commands import AbandonAnchor, ConfirmAnchor, RecordSignedAnchor
from counterfoil.features.anchoring.domain import (
    CHECKPOINT,
    AnchorReceipt,
    Publisher,
    Root,
    SignedAnchor,
    derive_publisher_id,
)
from counterfoil.features.anchoring.infra import networks
from counterfoil.features.anchoring.infra.chain import Chain
from counterfoil.features.anchoring.policies import RootPolicy
from counterfoil.features.anchoring.settings import AnchorSettings
from counterfoil.features.chains import Status, TransactionOutcome, advance_submission
from counterfoil.infra.background.effects import Effects
from counterfoil.infra.sealing.proofs import Proofs
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.injection import Policies
from counterfoil.workers.task import Task

POLL_S = 2
REPLACEMENT_INTERVAL_S = 180

log = logging.getLogger(__name__)


class AnchorSubmission:
    replacement_interval_s: float = REPLACEMENT_INTERVAL_S

    def __init__(self, chain: Chain, network: str, publisher: Publisher, root: Root) -> None:
        self._chain, self._network, self._root = chain, network, root
        self._version, self._last_confirmed = publisher.version, publisher.last
        self._attempts = publisher.attempt.list_transactions() if publisher.attempt else ()
        self.signed_at = publisher.attempt.signed_at if publisher.attempt else None

    async def sign_first(self) -> Command | None:
        """Return a command to record an attempt or confirm an existing anchor; None to wait."""
        match await self._chain.sign_first(self._root, self._last_confirmed):
            case SignedAnchor() as signed:
                return RecordSignedAnchor(self._network, self._version, self._root, signed)
            case AnchorReceipt() as landed:
                return ConfirmAnchor(self._network, self._version, self._root, landed)
        return None

    async def sign_replacement(self) -> Command | None:
        signed = await self._chain.sign_replacement(self._root, self._attempts)
        return (
            RecordSignedAnchor(self._network, self._version, self._root, signed) if signed else None
        )

    async def broadcast_attempt(self) -> None:
        await self._chain.broadcast(self._attempts[-1])

    async def fetch_outcome(self) -> TransactionOutcome:
        return await self._chain.fetch_outcome(self._attempts)

    def build_settlement(self, outcome: TransactionOutcome) -> Command:
        """Return `AbandonAnchor` if `outcome` is FAILED, or else `ConfirmAnchor`."""
        if outcome.status is Status.FAILED:
            log.warning("anchor transaction %s failed", outcome.transaction)
            return AbandonAnchor(self._network, self._version, failed=True)
        account, sequence = self._attempts[-1].account, self._attempts[-1].sequence
        landed = AnchorReceipt(
            account, sequence, outcome.transaction, outcome.block, self._chain.contract
        )
        return ConfirmAnchor(self._network, self._version, self._root, landed)

    def build_expiry(self) -> Command:
        log.warning("anchor transaction %s can no longer execute", self._attempts[-1].transaction)
        return AbandonAnchor(self._network, self._version, failed=False)


@dataclass(frozen=True)
class Anchoring:
    settings: AnchorSettings
    policies: Policies[RootPolicy]
    bus: CommandBus
    snapshots: SnapshotRepository
    event_log: EventLogReader
    proofs: Proofs
    effects: Effects

    async def advance_network(self, network: str) -> bool:
        """Run one anchoring step on `network`. Return True if the next can run without waiting."""
        publisher = await self.fetch_publisher(network)
        if not (root := await self.select_next_root(publisher)):
            return False
        async with networks.connect_network(self.settings, network) as chain:
            submission = AnchorSubmission(chain, network, publisher, root)
            command = await advance_submission(submission, self.event_log)
        if command:
            await self.bus.execute(OPERATOR_ACTOR, command)
        return command is not None

    async def fetch_publisher(self, network: str) -> Publisher:
        stream = derive_publisher_id(network)
        return await self.snapshots.find(Publisher, stream) or Publisher(id=stream)

    async def select_next_root(self, publisher: Publisher) -> Root | None:
        """Return the pending attempt's root, else the policies' oldest, else a due checkpoint's."""
        now = await self.event_log.fetch_time()
        if now < publisher.rests_until or await self.effects.is_paused():
            return None
        if publisher.attempt:
            return publisher.attempt.root
        position = publisher.attested_position
        if roots := [
            root for policy in self.policies if (root := await policy.find_next_root(position))
        ]:
            return min(roots, key=lambda root: root.position)
        elapsed = datetime.fromisoformat(now) - datetime.fromisoformat(publisher.checkpoint_at)
        interval_minutes = self.settings.anchor_checkpoint_minutes
        if not interval_minutes or elapsed < timedelta(minutes=interval_minutes):
            return None
        checkpoint = parse_checkpoint(await self.proofs.wait_for_checkpoint())
        if checkpoint.size <= publisher.checkpoint_size:
            return None
        (last_record,) = await self.event_log.fetch_events([checkpoint.size])
        subject = derive_id("checkpoint", checkpoint.root.hex())
        label = f"checkpoint-{checkpoint.size}/{subject}"
        return Root(
            CHECKPOINT, subject, label, checkpoint.root.hex(), 1, checkpoint.size, last_record.at
        )


async def _find_pending_networks(
    excluded_ids: Collection[str], limit: int, *, anchoring: Anchoring
) -> list[str]:
    return [
        network
        for network in anchoring.settings.list_networks()
        if network not in excluded_ids
        and await anchoring.select_next_root(await anchoring.fetch_publisher(network))
    ][:limit]


async def _publish_roots(network: str, *, anchoring: Anchoring) -> None:
    while await anchoring.advance_network(network):
        pass
    await asyncio.sleep(POLL_S)


PUBLISH = Task(
    "anchor roots",
    _find_pending_networks,
    _publish_roots,
    is_enabled=lambda settings: bool(settings.get_section(AnchorSettings).list_networks()),
    requires_server=True,
)
