from decimal import Decimal

import pytest

from counterfoil.commands.approvals import Approve, ExpireApproval, Reject
from counterfoil.commands.principals.users import AddCustomer, CreateUser
from counterfoil.domain.approval import Approval
from counterfoil.domain.errors import AlreadyExistsError, ConflictError
from counterfoil.domain.user import Actor, KycStatus, Profile, Role, User
from counterfoil.features.compliance.commands.kyc import OverrideKyc, SetKycThreshold
from counterfoil.features.custody.domain.payout import Payout
from tests.features.compliance.test_kyc_commands import create_ledger, request_withdrawal


def create_admin(direct, name):
    command = CreateUser(Role.ADMIN, Profile(f"{name}@example.com"), "no password")
    return Actor(direct.execute(command).state(User).id, Role.ADMIN)


def execute_as(direct, actor, command, idempotency_key=None):
    claim = idempotency_key and direct.claim(idempotency_key, None)
    return direct.run(direct.engine.bus.execute(actor, command, claim))


def test_identical_request_is_refused_while_one_is_pending(direct):
    ann, ben = create_admin(direct, "ann"), create_admin(direct, "ben")
    direct.execute(SetKycThreshold("USD", Decimal(10)))
    command = SetKycThreshold("USD", Decimal(50))
    approval = execute_as(direct, ann, command, "first").state(Approval)

    for actor in (ann, ben):
        with pytest.raises(AlreadyExistsError, match=approval.id):
            execute_as(direct, actor, SetKycThreshold("USD", Decimal("50.00"), reason="Again"))
    retry = execute_as(direct, ann, command, "first")
    assert (retry.replayed, retry.state(Approval).id) == (True, approval.id)
    assert execute_as(direct, ann, SetKycThreshold("USD", Decimal(51))).state(Approval)

    execute_as(direct, ben, Reject(approval.id))
    second_approval = execute_as(direct, ann, command).state(Approval)
    assert execute_as(direct, ben, Approve(second_approval.id)).state(Approval).status == "APPROVED"


def test_stale_kyc_decision_is_refused(direct):
    user = direct.execute(AddCustomer("ann")).state(User)
    rejected_user = direct.execute(OverrideKyc(user.id, KycStatus.REJECTED, 0)).state(User)
    with pytest.raises(ConflictError, match="status is REJECTED and kycVersion is 1, expected 0"):
        direct.execute(OverrideKyc(user.id, KycStatus.VERIFIED, 0))
    command = OverrideKyc(user.id, KycStatus.VERIFIED, rejected_user.kyc_version)
    assert direct.execute(command).state(User).kyc is KycStatus.VERIFIED


def test_approval_expires_after_seven_days_without_the_timer():
    ledger = create_ledger()
    command = SetKycThreshold("USD", Decimal(500))
    ledger.run("admin", command)
    approval_id = ledger.recorded_events[-1].stream
    ledger.advance_clock(6)
    with pytest.raises(ConflictError, match="does not expire until 2027-01-08T00:00:00"):
        ledger.run(None, ExpireApproval(approval_id))
    ledger.advance_clock(1)
    with pytest.raises(ConflictError, match="expired at 2027-01-08T00:00:00"):
        ledger.run(None, Approve(approval_id))

    ledger.run("admin", command)
    assert ledger.ledger_state.get(Approval, approval_id).status == "EXPIRED"
    second_approval_id = ledger.recorded_events[-1].stream
    ledger.run(None, Approve(second_approval_id))
    assert ledger.ledger_state.get(Approval, second_approval_id).status == "APPROVED"


def test_expired_approval_rejects_its_withdrawal():
    ledger = create_ledger()
    request_withdrawal(ledger)
    payout = ledger.ledger_state.get(Payout, ledger.recorded_events[-1].stream)
    approval = ledger.ledger_state.get(Approval, payout.claimant.approval)
    assert approval.due_at() == "2027-01-08T00:00:00.000000Z"
    ledger.advance_clock(7)
    ledger.run(None, ExpireApproval(approval.id))
    assert ledger.ledger_state.get(Payout, payout.id).rejected
    assert ledger.ledger_state.get(Approval, approval.id).due_at() is None
