"""The policy through which a feature presents its aggregates and its approval requests."""

from collections.abc import Awaitable, Callable
from decimal import Decimal
from typing import Any

from counterfoil.domain.model import Aggregate, Id
from counterfoil.domain.service import Service
from counterfoil.domain.template import Template
from counterfoil.domain.user import User
from counterfoil.domain.wallet import Wallet
from counterfoil.infra.store.snapshots import SnapshotRepository

type ApprovalRequest = dict[str, Any]
"""The fields of a privileged command, in their stored form."""
type ViewBuilders = dict[type[Aggregate], Callable[[Any], Awaitable[object]]]


class PresentationPolicy:
    def __init__(self, snapshots: SnapshotRepository) -> None:
        self.snapshots = snapshots

    def get_view_builders(self) -> ViewBuilders:
        """Return, by aggregate type, the function that builds the `data` of an announced event.

        It receives the aggregate as the event left it. Without one, `data` is the event's fields.
        """
        return {}

    async def summarize_approval(self, action: str, request: ApprovalRequest) -> str | None:
        """Return one sentence, with no final period, or None if `action` is another feature's."""
        return None

    async def fetch_subject_name(self, state: Aggregate) -> str | None:
        """Return the display name of `state`, or None if it has none or is another feature's."""
        return None

    async def fetch_name(self, aggregate_type: type[User | Wallet], aggregate_id: Id) -> str:
        """Return the display name of a user or wallet, or else `aggregate_id`."""
        state = await self.snapshots.find(aggregate_type, aggregate_id.lower())
        return await fetch_display_name(self.snapshots, state) or aggregate_id

    async def format_amount(self, amount_minor: int, asset_code: str) -> str:
        """Return `amount_minor` in major units, followed by `asset_code`."""
        return (await self.snapshots.fetch_unit(asset_code)).describe(amount_minor)


async def fetch_display_name(snapshots: SnapshotRepository, state: Aggregate | None) -> str | None:
    """Return the display name of `state`. A main wallet uses its owner's: its own is an id."""
    if isinstance(state, User):
        return state.profile.email or state.profile.external_id
    if isinstance(state, Wallet) and state.main and state.owner:
        owner = await fetch_display_name(snapshots, await snapshots.find(User, state.owner))
        return f"{owner} ({state.asset})" if owner else state.name
    return state.name if isinstance(state, Wallet | Service | Template) else None


def format_decimal(amount: object) -> str:
    return f"{Decimal(str(amount)):f}"


def format_percent(basis_points: int) -> str:
    return f"{format_decimal(Decimal(basis_points) / 100)}%"


def format_enum_name(name: str) -> str:
    return name.lower().replace("_", " ")


def format_limit(limit: object, code: str) -> str:
    return f"unlimited {code}" if limit == "unlimited" else f"{format_decimal(limit)} {code}"
