"""The names that a feature is written with. See docs/writing-a-feature.md.

The imports are lazy, so a process loads only the layers that it uses.
"""

lazy from counterfoil.commands import fields
lazy from counterfoil.commands.accounting.entries import Entry
lazy from counterfoil.commands.accounting.feasibility import check_feasibility
lazy from counterfoil.commands.accounting.payments import authorize_payment
lazy from counterfoil.commands.accounting.transactions import PostTransaction
lazy from counterfoil.commands.principals.delegation import (
    find_key_limits,
    require_unrestricted_write_key,
)
lazy from counterfoil.commands.principals.policies import ErasurePolicy, NamePolicy, UserPolicy
lazy from counterfoil.commands.validation import convert_input
lazy from counterfoil.commands.write_path.bus import CommandBus
lazy from counterfoil.commands.write_path.unit_of_work import (
    CacheMissError,
    Command,
    Input,
    UnitOfWork,
    try_apply,
)
lazy from counterfoil.domain.asset import Asset, get_unit
lazy from counterfoil.domain.chart import list_time_zones
lazy from counterfoil.domain.compliance import PaymentPolicy
lazy from counterfoil.domain.errors import (
    BusinessRuleError,
    ConflictError,
    DomainError,
    ForbiddenError,
    InvalidInputError,
    NotFoundError,
)
lazy from counterfoil.domain.hold import HOLD_EVENTS, HoldEvent, HoldReleased
lazy from counterfoil.domain.model import (
    Aggregate,
    Event,
    Id,
    LedgerState,
    RecordedEvent,
    Time,
    derive_id,
)
lazy from counterfoil.domain.money import Digits
lazy from counterfoil.domain.movement import (
    Condition,
    Movement,
    MovementSource,
    Target,
    WalletReference,
)
lazy from counterfoil.domain.notification import NotificationTemplate
lazy from counterfoil.domain.time import format_timestamp
lazy from counterfoil.domain.transfer import Kind as TransactionType
lazy from counterfoil.domain.transfer import TransferPosted
lazy from counterfoil.domain.transfer import build_transfer as build_transaction
lazy from counterfoil.domain.user import OPERATOR_ACTOR, OPERATORS, Actor, User
lazy from counterfoil.domain.wallet import (
    CREDIT_SIGN,
    Wallet,
    WalletOpened,
    WalletType,
    get_wallet_key,
    normalize_wallet_reference,
)
lazy from counterfoil.feature import Feature
lazy from counterfoil.http.access import SERVICES, USERS
lazy from counterfoil.http.call import Key as KeyPolicy
lazy from counterfoil.http.call import RequestContext
lazy from counterfoil.http.pages.fragments import Fragment
lazy from counterfoil.http.pages.navigation import NavigationLink, Section
lazy from counterfoil.http.pages.routing import Pages
lazy from counterfoil.http.pages.visit import PageContext
lazy from counterfoil.http.paging import Listing as ListQuery
lazy from counterfoil.http.paging import Page as ListPage
lazy from counterfoil.http.paging import Read as ReadQuery
lazy from counterfoil.http.routing import Routes
lazy from counterfoil.infra.hosts.lifecycle import LifecyclePolicy
lazy from counterfoil.infra.mail.mailer import Mailer
lazy from counterfoil.infra.settings import BadSetting, FeatureSettings, Settings
lazy from counterfoil.infra.store.arrays import uuids
lazy from counterfoil.infra.store.log import EventLogReader
lazy from counterfoil.infra.store.postgres import Database
lazy from counterfoil.infra.store.snapshots import SnapshotRepository
lazy from counterfoil.injection import Policies
lazy from counterfoil.projections.directory import AggregateIndex
lazy from counterfoil.projections.projection import Projection
lazy from counterfoil.queries.presentation import PresentationPolicy
lazy from counterfoil.views.base import View
lazy from counterfoil.workers.monitoring import Gauge, MonitoringPolicy, StatusSection
lazy from counterfoil.workers.task import Task
lazy from counterfoil.workers.task import build_timer_task as make_timer

__all__ = [
    "CREDIT_SIGN",
    "HOLD_EVENTS",
    "OPERATORS",
    "OPERATOR_ACTOR",
    "SERVICES",
    "USERS",
    "Actor",
    "Aggregate",
    "AggregateIndex",
    "Asset",
    "BadSetting",
    "BusinessRuleError",
    "CacheMissError",
    "Command",
    "CommandBus",
    "Condition",
    "ConflictError",
    "Database",
    "Digits",
    "DomainError",
    "Entry",
    "ErasurePolicy",
    "Event",
    "EventLogReader",
    "Feature",
    "FeatureSettings",
    "ForbiddenError",
    "Fragment",
    "Gauge",
    "HoldEvent",
    "HoldReleased",
    "Id",
    "Input",
    "InvalidInputError",
    "KeyPolicy",
    "LedgerState",
    "LifecyclePolicy",
    "ListPage",
    "ListQuery",
    "Mailer",
    "MonitoringPolicy",
    "Movement",
    "MovementSource",
    "NamePolicy",
    "NavigationLink",
    "NotFoundError",
    "NotificationTemplate",
    "PageContext",
    "Pages",
    "PaymentPolicy",
    "Policies",
    "PostTransaction",
    "PresentationPolicy",
    "Projection",
    "ReadQuery",
    "RecordedEvent",
    "RequestContext",
    "Routes",
    "Section",
    "Settings",
    "SnapshotRepository",
    "StatusSection",
    "Target",
    "Task",
    "Time",
    "TransactionType",
    "TransferPosted",
    "UnitOfWork",
    "User",
    "UserPolicy",
    "View",
    "Wallet",
    "WalletOpened",
    "WalletReference",
    "WalletType",
    "authorize_payment",
    "build_transaction",
    "check_feasibility",
    "convert_input",
    "derive_id",
    "fields",
    "find_key_limits",
    "format_timestamp",
    "get_unit",
    "get_wallet_key",
    "list_time_zones",
    "make_timer",
    "normalize_wallet_reference",
    "require_unrestricted_write_key",
    "try_apply",
    "uuids",
]
