"""Creating an escrow, which fixes its terms and its fee permanently."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Annotated, ClassVar

from msgspec import Meta

from counterfoil.commands import fields
from counterfoil.commands.accounting.assets import get_or_register_asset
from counterfoil.commands.accounting.fees import get_or_open_fee_wallet
from counterfoil.commands.principals.users import get_user_by_verified_email
from counterfoil.commands.privileged import Privileged, build_reason_data
from counterfoil.commands.write_path.unit_of_work import Command, Input, UnitOfWork
from counterfoil.domain.asset import BASIS_POINTS, Asset
from counterfoil.domain.compliance import check_party
from counterfoil.domain.errors import (
    ConflictError,
    DomainError,
    ForbiddenError,
    InvalidInputError,
    KycRequiredError,
    NotFoundError,
    attribute_errors,
)
from counterfoil.domain.model import Id, LedgerState, Time, get_obligations_key
from counterfoil.domain.money import Unit, allocate_proportionally, divide_half_even
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.user import Actor, Role, User, check_active, format_email_alias
from counterfoil.domain.wallet import WalletOpened, WalletType
from counterfoil.features.escrow.domain.escrow import EscrowCreated, PartTerms
from counterfoil.features.escrow.domain.fee import ESCROW_FEE, EscrowFee, EscrowFeeSet

DAY_S = 86_400
MAX_INSPECTION_DAYS = 365
MAX_MILESTONES = 24
OFFER_TTL = timedelta(days=30)

Party = Annotated[
    str,
    Meta(
        max_length=fields.MAX_EMAIL_LENGTH,
        pattern=fields.ONE_LINE,
        description="A user's id or email address.",
    ),
]


def resolve_acting_party(unit_of_work: UnitOfWork, on_behalf_of: str | None) -> Id:
    """Return the acting user's id: the actor's own, or for a service that of `on_behalf_of`."""
    if unit_of_work.actor.role is not Role.SERVICE:
        if on_behalf_of is not None:
            raise ForbiddenError.for_field("onBehalfOf", "is only for service keys")
        return unit_of_work.actor.id
    if on_behalf_of is None:
        raise InvalidInputError.for_field("onBehalfOf", "is required with a service key")
    user = _resolve_user(unit_of_work, on_behalf_of, "onBehalfOf")
    check_active(user)
    return user.id


def _parse_user_key(identifier: str) -> str | None:
    """Return the state key for `identifier`, an email address or a user id, or None."""
    name = identifier.strip().lower()
    if "@" in name:
        return format_email_alias(name)
    return name if fields.is_uuid(name) else None


def _resolve_user(unit_of_work: UnitOfWork, identifier: str, field: str) -> User:
    """Return the user with the id or verified email `identifier`, or raise for `field`."""
    if "@" in identifier:
        return get_user_by_verified_email(unit_of_work, identifier.strip().lower(), field)
    if (key := _parse_user_key(identifier)) and (user := unit_of_work.find(User, key)):
        return user
    raise NotFoundError.for_field(field, "is not the id or the address of any user")


def check_parties(
    unit_of_work: UnitOfWork, buyer: Id, seller: Id, asset: Asset, amount_minor: int
) -> None:
    """Run compliance checks on `buyer` and `seller`. A user is not told why the other failed."""
    for party, payment_minor in ((buyer, amount_minor), (seller, 0)):
        try:
            check_party(unit_of_work, party, asset, payment_minor)
        except DomainError:
            if unit_of_work.actor.is_user and unit_of_work.actor.id != party:
                raise ConflictError("the other party cannot take part in this escrow") from None
            raise


class MilestoneTerms(Input):
    amount: fields.Amount
    title: fields.Name | None = None
    delivery_deadline: fields.Moment | None = None


class CreateEscrow(Command, kw_only=True):
    """Name the other party, who must accept. Unless funded by `expiresAt`, it is cancelled."""

    title: fields.Name
    amount: fields.Amount
    currency: fields.Currency
    seller_email: fields.Email | None = None
    buyer_email: fields.Email | None = None
    seller_id: fields.Uuid | None = None
    buyer_id: fields.Uuid | None = None
    on_behalf_of: Party | None = None
    expires_at: fields.Moment | None = None
    delivery_deadline: fields.Moment | None = None
    inspection_seconds: Annotated[int, Meta(ge=1, le=MAX_INSPECTION_DAYS * DAY_S)] = 7 * DAY_S
    milestones: (
        Annotated[list[MilestoneTerms], Meta(min_length=2, max_length=MAX_MILESTONES)] | None
    ) = None

    def __post_init__(self) -> None:
        self.title = fields.name(self.title, "title")
        self.currency = fields.currency(self.currency)
        if [self.seller_email, self.buyer_email, self.seller_id, self.buyer_id].count(None) != 3:
            raise ValueError("name the other party with either sellerEmail or buyerEmail")
        if self.seller_email is not None:
            self.seller_email = fields.email(self.seller_email, "sellerEmail")
        if self.buyer_email is not None:
            self.buyer_email = fields.email(self.buyer_email, "buyerEmail")

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        counterparty = (
            self.seller_email or self.buyer_email or self.seller_id or self.buyer_id or ""
        )
        keys = _parse_user_key(self.on_behalf_of or actor.id), _parse_user_key(counterparty)
        yield from filter(None, keys)
        for key in keys:
            if key and (user := ledger_state.find(User, key)):
                yield get_obligations_key(user.id)

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Check both parties, compute the fee, open the escrow's wallet and record the offer."""
        creator = resolve_acting_party(unit_of_work, self.on_behalf_of)
        if seller := self.seller_email or self.seller_id:
            field = "sellerEmail" if self.seller_email else "sellerId"
            buyer, seller = creator, _resolve_user(unit_of_work, seller, field).id
        else:
            field = "buyerEmail" if self.buyer_email else "buyerId"
            counterparty = self.buyer_email or self.buyer_id or ""
            buyer, seller = _resolve_user(unit_of_work, counterparty, field).id, creator
        if buyer == seller:
            raise InvalidInputError("the buyer and the seller must be two users", field=field)

        asset = get_or_register_asset(unit_of_work, self.currency)
        total_minor = asset.unit.to_minor(self.amount)
        with attribute_errors("amount", KycRequiredError):
            check_parties(unit_of_work, buyer, seller, asset, total_minor)
        fee_setting = unit_of_work.find(EscrowFee, ESCROW_FEE)
        fee_minor = (
            divide_half_even(total_minor * fee_setting.basis_points, BASIS_POINTS)
            if fee_setting
            else 0
        )

        escrow_id = unit_of_work.new_id()
        wallet_type = WalletType.LIABILITY
        opened = WalletOpened(
            f"escrows:{escrow_id}", self.currency, wallet_type, "0", controller=escrow_id
        )
        created = EscrowCreated(
            buyer,
            seller,
            creator,
            self.currency,
            unit_of_work.start(opened),
            get_or_open_fee_wallet(unit_of_work, asset).id if fee_minor else None,
            self._build_parts(unit_of_work, asset.unit, total_minor, fee_minor),
            self.inspection_seconds,
            _format_future_time(unit_of_work, self.expires_at, "expiresAt")
            or format_timestamp(unit_of_work.now + OFFER_TTL),
        )
        titles = [milestone.title for milestone in self.milestones or ()]
        addressed = bool(self.seller_email or self.buyer_email)
        private = {"title": self.title, "milestones": titles, "addressed": addressed}
        unit_of_work.start(created, private, escrow_id)

    def _build_parts(
        self, unit_of_work: UnitOfWork, unit: Unit, total_minor: int, fee_minor: int
    ) -> list[PartTerms]:
        """Return one part per milestone, or a single one, sharing `fee_minor` proportionally."""
        deadline = _format_future_time(unit_of_work, self.delivery_deadline, "deliveryDeadline")
        amounts, deadlines = [], []
        for index, milestone in enumerate(self.milestones or [MilestoneTerms(self.amount)]):
            amounts.append(unit.to_minor(milestone.amount, f"milestones[{index}].amount"))
            milestone_deadline = _format_future_time(
                unit_of_work, milestone.delivery_deadline, f"milestones[{index}].deliveryDeadline"
            )
            deadlines.append(milestone_deadline or deadline)
        if sum(amounts) != total_minor:
            raise InvalidInputError(
                f"the milestones add up to {unit.describe(sum(amounts))}, not to amount",
                field="amount",
                details={
                    "cause": "milestoneSum",
                    "total": unit.to_major(sum(amounts)),
                    "currency": unit.code,
                },
            )
        terms = list(
            zip(amounts, allocate_proportionally(fee_minor, amounts), deadlines, strict=True)
        )
        for amount, share, _ in terms:
            if share >= amount:
                raise InvalidInputError(
                    f"the fee would take all of {unit.describe(amount)}", field="amount"
                )
        return [PartTerms(str(amount), str(share), due) for amount, share, due in terms]


def _format_future_time(
    unit_of_work: UnitOfWork, timestamp: datetime | None, field: str
) -> Time | None:
    """Format `timestamp`, or raise `InvalidInputError` for `field` unless it is in the future."""
    if timestamp and timestamp <= unit_of_work.now:
        raise InvalidInputError.for_field(field, "is in the past")
    return format_timestamp(timestamp) if timestamp else None


class SetEscrowFee(Privileged):
    action: ClassVar[str] = "escrow.fee"
    basis_points: Annotated[int, Meta(ge=0, lt=BASIS_POINTS)]

    def execute_action(self, unit_of_work: UnitOfWork) -> None:
        unit_of_work.extend(
            ESCROW_FEE, EscrowFeeSet(self.basis_points), build_reason_data(self.reason)
        )
