"""The types of state and event that a ledger can store, and the policies that it consults."""

from collections.abc import Callable, Iterable
from functools import cache, reduce
from operator import or_

import msgspec

from counterfoil.domain import (
    approval,
    asset,
    chart,
    hold,
    ledger,
    refund,
    service,
    template,
    transfer,
    user,
    wallet,
    wallet_changes,
)
from counterfoil.domain.model import Alias, Event, Obligations, State

CORE_STATES: tuple[type[State], ...] = (
    Alias,
    Obligations,
    approval.Approval,
    asset.Asset,
    chart.Chart,
    hold.Hold,
    template.Template,
    template.TemplateVersion,
    ledger.Ledger,
    refund.Refunds,
    service.Service,
    user.Administrators,
    user.User,
    wallet.Wallet,
)

CORE_EVENTS: tuple[type[Event], ...] = (
    approval.ApprovalDecided,
    approval.ApprovalRequested,
    asset.AssetRegistered,
    asset.FeeSet,
    asset.ThresholdSet,
    chart.ChartStored,
    hold.HoldIncreased,
    hold.HoldPlaced,
    hold.HoldReleased,
    ledger.BooksClosed,
    ledger.KeyRotated,
    ledger.LedgerOpened,
    ledger.OriginStarted,
    ledger.RegistrationSet,
    refund.RefundMade,
    service.KeyIssued,
    service.KeyRevoked,
    service.ServiceCreated,
    template.TemplateStored,
    transfer.TransferPosted,
    user.ProfileChanged,
    user.RoleSet,
    user.StatusSet,
    user.UserRegistered,
    wallet.FreezeSet,
    wallet.LimitSet,
    wallet.WalletOpened,
    wallet_changes.WalletClosed,
    wallet_changes.WalletMetadataSet,
    wallet_changes.WalletRenamed,
)


class Catalog:
    """Event and state types, with their decoders. Raises `ValueError` on a duplicate name."""

    def __init__(
        self,
        events: Iterable[type[Event]],
        states: Iterable[type[State]],
        list_policy_types: Callable[[], Iterable[type]] = tuple,
    ) -> None:
        events, states = tuple(events), tuple(states)
        check_unique("topic", [event.topic for event in events])
        check_unique("state type", [state.get_type_tag() for state in states])
        self.events, self.states = frozenset(events), frozenset(states)
        self.topics = frozenset(event.topic for event in events)
        self.announced_topics = frozenset(event.topic for event in events if event.announced)
        self.event_decoders = {
            event.topic: (event, msgspec.json.Decoder(event).decode) for event in events
        }
        state_union = reduce(or_, states)
        self.decode_state = msgspec.json.Decoder(state_union).decode
        self.decode_states = msgspec.json.Decoder(dict.__class_getitem__((str, state_union))).decode
        self._list_policy_types = cache(list_policy_types)
        self._policies: dict[type, list[object]] = {}

    def list_subclasses[P](self, base: type[P]) -> list[type[P]]:
        """Return the declared commands and policies that are subclasses of `base`."""
        return [declared for declared in self._list_policy_types() if issubclass(declared, base)]

    def get_policies[P](self, base: type[P]) -> list[P]:
        """Return one instance of each policy under `base`, whose constructor has no parameters."""
        if base not in self._policies:
            self._policies[base] = [policy_type() for policy_type in self.list_subclasses(base)]
        return self._policies[base]  # type: ignore[return-value]


def check_unique(description: str, names: list[str]) -> None:
    """Raise `ValueError`, with `description`, if `names` has a duplicate."""
    if duplicates := {name for name in names if names.count(name) > 1}:
        raise ValueError(f"the {description} {min(duplicates)!r} is declared twice")


CORE_CATALOG = Catalog(CORE_EVENTS, CORE_STATES)
