"""Escrows. One without milestones has a single part, so both kinds follow the same rules."""

from datetime import datetime, timedelta
from typing import Any, ClassVar

from msgspec import Struct
from msgspec.structs import replace

from counterfoil.domain.model import Aggregate, Event, Id, RecordedEvent, Time, get_obligations_key
from counterfoil.domain.money import Digits
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.wallet import format_main_wallet_alias
from counterfoil.features.escrow.domain.rules import (
    FINISHED,
    HOLDING,
    MILESTONE_STATUS,
    TRANSITION_BY_STAGE_AND_ACTION,
    UNFUNDED,
    Action,
    Stage,
)

OPEN = "OPEN"


class Part(Struct, frozen=True, gc=False, omit_defaults=True):
    amount_minor: int
    fee_minor: int
    since: Time
    stage: Stage = Stage.AGREEMENT
    deliver_by: Time | None = None
    released_minor: int = 0
    """The gross amount, including the fee."""
    refunded_minor: int = 0
    charged_minor: int = 0
    inquiry: Id | None = None


class Escrow(Aggregate, frozen=True, kw_only=True):
    buyer: Id
    seller: Id
    creator: Id
    asset: str
    wallet: Id
    fee_wallet: Id | None
    parts: tuple[Part, ...]
    inspection_s: int
    expires_at: Time
    created_at: Time
    position: int
    """The position of the first record, whose private part has the titles."""
    begun: bool = False
    """Whether any part has been funded. If so, `expires_at` no longer applies."""
    prepaid_minor: int = 0
    """On-chain deposits that stay in `wallet` until they are sufficient to fund a part."""

    @property
    def has_milestones(self) -> bool:
        return len(self.parts) > 1

    @property
    def stage(self) -> Stage:
        """The single part's stage, or the overall stage derived from the milestones."""
        stages = {part.stage for part in self.parts}
        if not self.has_milestones:
            return stages.pop()
        if stages <= FINISHED:
            return Stage.CANCELLED if stages == {Stage.CANCELLED} else Stage.COMPLETED
        return Stage.FUNDED if self.begun else (stages - FINISHED).pop()

    @property
    def total_minor(self) -> int:
        return sum(part.amount_minor for part in self.parts)

    @property
    def held_minor(self) -> int:
        return sum(part.amount_minor for part in self.parts if part.stage in HOLDING)

    def get_due_minor(self, now: Time) -> int:
        """Return the unfunded amount less `prepaid_minor`, or 0 if expired at `now`."""
        if not self.begun and self.expires_at <= now:
            return 0
        unfunded = sum(part.amount_minor for part in self.parts if part.stage in UNFUNDED)
        return unfunded - self.prepaid_minor

    def get_part_status(self, part: Part) -> str:
        """Return the API status of `part`: its stage, or the milestone name for that stage."""
        return MILESTONE_STATUS.get(part.stage, part.stage) if self.has_milestones else part.stage

    def get_timer(self, part: Part) -> tuple[Time, Action] | None:
        """Return the deadline and action of the automatic transition of `part`, or None."""
        if part.stage is Stage.INSPECTION:
            deadline = datetime.fromisoformat(part.since) + timedelta(seconds=self.inspection_s)
            return format_timestamp(deadline), Action.APPROVE
        if part.stage in UNFUNDED and not self.begun:
            return self.expires_at, Action.CANCEL
        return None

    def due_at(self) -> Time | None:
        return min((timer[0] for timer in map(self.get_timer, self.parts) if timer), default=None)

    def tags(self) -> tuple[str, ...]:
        tags = {self.buyer, self.seller, self.stage}
        tags |= {part.stage for part in self.parts if part.stage is Stage.DISPUTED}
        return tuple(sorted(tags if self.stage in FINISHED else tags | {OPEN}))

    def get_obligated_users(self) -> tuple[Id, ...]:
        return () if self.stage in FINISHED else (self.buyer, self.seller)

    def get_related_keys(self) -> tuple[str, ...]:
        parties = self.buyer, self.seller
        wallets = (format_main_wallet_alias(party, self.asset) for party in parties)
        return self.wallet, *parties, *wallets, *map(get_obligations_key, parties)


class PartTerms(Struct, frozen=True, gc=False, omit_defaults=True, rename="camel"):
    amount: Digits
    fee: Digits
    deliver_by: Time | None = None


class EscrowCreated(Event, frozen=True):
    """The private part has the `title`, those of the `milestones`, and whether the offer was
    `addressed` to an email address."""

    topic: ClassVar[str] = "escrow.created"
    announced: ClassVar[bool] = True
    routine: ClassVar[bool] = True
    buyer: Id
    seller: Id
    creator: Id
    asset: str
    wallet: Id
    fee_wallet: Id | None
    parts: list[PartTerms]
    inspection_seconds: int
    expires_at: Time

    def evolve(self, before: None, record: RecordedEvent[Any]) -> Escrow:
        return Escrow(
            id=record.stream,
            buyer=self.buyer,
            seller=self.seller,
            creator=self.creator,
            asset=self.asset,
            wallet=self.wallet,
            fee_wallet=self.fee_wallet,
            parts=tuple(
                Part(int(terms.amount), int(terms.fee), record.at, deliver_by=terms.deliver_by)
                for terms in self.parts
            ),
            inspection_s=self.inspection_seconds,
            expires_at=self.expires_at,
            created_at=record.at,
            position=record.position,
        )

    def parties(self, record: RecordedEvent[Any]) -> tuple[Id, ...]:
        return self.buyer, self.seller


class EscrowMoved(Event, frozen=True):
    """A transition, with its transfers in the same commit. The private part is the reason."""

    topic: ClassVar[str] = "escrow.transitioned"
    announced: ClassVar[bool] = True
    routine: ClassVar[bool] = True
    action: Action
    parts: list[int]
    party: Id | None
    """The acting party, or None for a timer or an administrator."""
    asset: str
    funded: Digits = "0"
    released: Digits = "0"
    """The gross amount, including `fee`."""
    refunded: Digits = "0"
    fee: Digits = "0"
    inquiry: Id | None = None
    disputes_since: tuple[Time, ...] = ()
    """When each of the disputes that this ends began."""
    drawn: Digits = "0"
    """The prepaid amount that was spent on funding or refunded to the buyer."""

    def get_side(self, user_id: Id) -> str:
        """Return the action's name, which selects the notification template for any user."""
        return self.action.value

    def evolve(self, before: Escrow, record: RecordedEvent[Any]) -> Escrow:
        """Advance `parts`, store their payouts, and deduct `drawn` from the prepaid balance."""
        parts = list(before.parts)
        for index in self.parts:
            part = parts[index]
            stage = TRANSITION_BY_STAGE_AND_ACTION[part.stage, self.action].target
            if stage is Stage.FUNDED and before.has_milestones:
                stage = Stage.DELIVERY
            paid_out = part.stage in HOLDING and stage in FINISHED
            parts[index] = replace(
                part,
                stage=stage,
                since=record.at,
                released_minor=int(self.released),
                refunded_minor=part.amount_minor - int(self.released) if paid_out else 0,
                charged_minor=int(self.fee),
                inquiry=self.inquiry or part.inquiry,
            )
        return replace(
            before,
            parts=tuple(parts),
            begun=before.begun or self.action is Action.FUND,
            prepaid_minor=before.prepaid_minor - int(self.drawn),
        )


class EscrowPrepaid(Event, frozen=True):
    topic: ClassVar[str] = "escrow.prepaid"
    announced: ClassVar[bool] = True
    routine: ClassVar[bool] = True
    amount: Digits
    deposit: Id

    def evolve(self, before: Escrow, record: RecordedEvent[Any]) -> Escrow:
        return replace(before, prepaid_minor=before.prepaid_minor + int(self.amount))


class EscrowDecided(EscrowMoved, frozen=True):
    """A transition that the operator forced. It appears in the audit trail."""

    topic: ClassVar[str] = "escrow.decided"
    external_topic: ClassVar[str] = EscrowMoved.topic
    routine: ClassVar[bool] = False
