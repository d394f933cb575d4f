"""The links of the navigation menu."""

from collections.abc import Callable, Collection
from enum import StrEnum

from msgspec import Struct

from counterfoil.domain.user import ADMINS, Role

NON_ADMINS = frozenset(Role) - ADMINS


class Section(StrEnum):
    CONSOLE = "Console"
    QUEUES = "Queues"
    CONFIGURATION = "Configuration"
    ACCOUNT = "Your account"


class NavigationLink(Struct, frozen=True):
    section: Section
    order: int
    """Sorts the links of a section. The built-in links use multiples of 10."""
    path: str
    label: str
    roles: Collection[Role] = ADMINS
    is_enabled: Callable[..., bool] | None = None
    """Called once at start-up, with injected services."""
    count_field: str | None = None
    """Shows a live count: this field of the API route `GET {path}/{count_field}`."""


CORE_NAVIGATION = (
    NavigationLink(Section.CONSOLE, 10, "/admin", "Overview"),
    NavigationLink(Section.CONSOLE, 20, "/admin/search", "Search"),
    NavigationLink(Section.CONSOLE, 30, "/admin/transactions", "Transactions"),
    NavigationLink(Section.CONSOLE, 40, "/admin/wallets", "Wallets"),
    NavigationLink(Section.CONSOLE, 50, "/admin/trial-balance", "Trial balance"),
    NavigationLink(Section.CONSOLE, 60, "/admin/events", "Event log"),
    NavigationLink(Section.CONSOLE, 70, "/admin/users", "Users"),
    NavigationLink(Section.QUEUES, 10, "/admin/approvals", "Approvals"),
    NavigationLink(Section.QUEUES, 50, "/admin/work", "Failed work"),
    NavigationLink(Section.CONFIGURATION, 10, "/admin/fees", "Fees"),
    NavigationLink(Section.CONFIGURATION, 20, "/admin/keys", "Service keys"),
    NavigationLink(Section.ACCOUNT, 10, "/", "Home", frozenset(Role)),
    NavigationLink(Section.ACCOUNT, 20, "/transactions", "Transactions", NON_ADMINS),
    NavigationLink(Section.ACCOUNT, 30, "/send", "Send", NON_ADMINS),
)
