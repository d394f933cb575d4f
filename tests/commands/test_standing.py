"""Authenticated requests that are decided after the user's role or status has changed."""

from decimal import Decimal

import pytest

from counterfoil.commands.accounting.assets import SetThreshold
from counterfoil.commands.accounting.transfers import Transfer
from counterfoil.commands.accounting.wallets import OpenUserWallet
from counterfoil.commands.approvals import Approve
from counterfoil.commands.principals.services import IssueKey
from counterfoil.commands.principals.standing import SetRole, SetStatus
from counterfoil.commands.principals.users import CreateUser
from counterfoil.commands.privileged import Privileged
from counterfoil.domain.approval import Approval
from counterfoil.domain.errors import AccountSuspendedError, ConflictError, ForbiddenError
from counterfoil.domain.user import (
    OPERATOR_ACTOR,
    Actor,
    Profile,
    Role,
    User,
    UserStatus,
    format_email_alias,
)
from tests.support.catalogs import PRIVILEGED_COMMAND_TYPES, ROUTES
from tests.support.harness import make_unique_name

SUSPENDED = UserStatus.SUSPENDED


def execute_as(direct, actor, command):
    return direct.run(direct.engine.bus.execute(actor, command))


def request_approval(direct, actor, command):
    """Submit the privileged `command` as `actor`, and return the command that approves it."""
    return Approve(execute_as(direct, actor, command).state(Approval).id)


def create_actor(direct, role):
    created = execute_as(
        direct, OPERATOR_ACTOR, CreateUser(role, Profile(f"{make_unique_name()}@x.org"), "none")
    )
    return Actor(created.state(User).id, role)


@pytest.fixture
def root_actor(direct):
    user = direct.run(direct.engine.snapshots.find(User, format_email_alias("root@example.com")))
    return Actor(user.id, user.role)


def test_transfer_queued_after_suspension_is_rejected(direct, root_actor):
    user, shop = create_actor(direct, Role.CUSTOMER), direct.wallet()
    user_wallet = direct.wallet(owner_id=user.id, overdraft_limit=10)
    transfer, execute = (
        Transfer(Decimal(1), "USD", receiver_wallet_id=shop),
        direct.engine.bus.execute,
    )
    *_, last_result = direct.together(
        execute(user, transfer),
        execute(root_actor, SetStatus(user.id, SUSPENDED)),
        execute(user, transfer),
    )
    assert isinstance(last_result, AccountSuspendedError)
    assert direct.fetch_snapshot_balance_minor(user_wallet) == -100


def test_last_administrator_cannot_be_removed_even_by_operator(direct, root_actor):
    other = create_actor(direct, Role.ADMIN)
    execute_as(direct, OPERATOR_ACTOR, SetStatus(other.id, SUSPENDED))
    for command in (SetStatus(root_actor.id, SUSPENDED), SetRole(root_actor.id, Role.CUSTOMER)):
        for actor in (root_actor, OPERATOR_ACTOR):
            with pytest.raises(ConflictError, match="only administrator"):
                execute_as(direct, actor, command)
    execute_as(direct, OPERATOR_ACTOR, SetStatus(other.id, UserStatus.ACTIVE))
    execute_as(direct, OPERATOR_ACTOR, SetRole(root_actor.id, Role.CUSTOMER))


def test_two_administrators_cannot_demote_each_other(direct, root_actor):
    other = create_actor(direct, Role.SUPER_ADMIN)
    first = request_approval(direct, root_actor, SetRole(other.id, Role.CUSTOMER))
    second = request_approval(direct, other, SetRole(root_actor.id, Role.CUSTOMER))
    execute = direct.engine.bus.execute
    _, last_result = direct.together(execute(other, first), execute(root_actor, second))
    assert isinstance(last_result, ConflictError)
    assert direct.run(direct.engine.snapshots.find(User, root_actor.id)).administers


def test_approval_rechecks_requester_and_approver(direct, root_actor):
    requester, second = create_actor(direct, Role.SUPER_ADMIN), create_actor(direct, Role.ADMIN)
    key = request_approval(direct, requester, IssueKey("backend", "key:hash"))
    threshold = request_approval(direct, requester, SetThreshold("USD", Decimal(5)))

    execute_as(direct, OPERATOR_ACTOR, SetRole(second.id, Role.CUSTOMER))
    with pytest.raises(ForbiddenError, match="no longer ADMIN"):
        execute_as(direct, second, threshold)
    execute_as(direct, OPERATOR_ACTOR, SetRole(requester.id, Role.ADMIN))
    with pytest.raises(ForbiddenError, match="only a SUPER_ADMIN"):
        execute_as(direct, root_actor, key)
    execute_as(direct, OPERATOR_ACTOR, SetStatus(requester.id, SUSPENDED))
    with pytest.raises(ConflictError, match="not an active administrator"):
        execute_as(direct, root_actor, threshold)


@pytest.mark.parametrize("paged", [False, True])
def test_audit_trail_lists_only_actions_performed_as_administrator(direct, paged):
    user = create_actor(direct, Role.CUSTOMER)
    events_by_role = []
    for role, currency in ((Role.CORPORATE, "USD"), (Role.ADMIN, "EUR"), (Role.CUSTOMER, "GBP")):
        execute_as(direct, OPERATOR_ACTOR, SetRole(user.id, role))
        if paged:
            direct.project()
        events_by_role.append(
            execute_as(direct, Actor(user.id, role), OpenUserWallet(currency)).recorded_events
        )
    direct.project()
    trail_page = direct.run(direct.engine.audit_trail.search_records(user.id, None, None, 1000, 10))
    assert trail_page == {recorded.position: "ADMIN" for recorded in events_by_role[1]}


def test_every_privileged_command_can_be_approved():
    def collect_actions(command_type):
        return {getattr(command_type, "action", None)}.union(
            *map(collect_actions, command_type.__subclasses__())
        )

    assert ROUTES  # Importing ROUTES loads every command available to an administrator.
    assert collect_actions(Privileged) - {None} == set(PRIVILEGED_COMMAND_TYPES)
