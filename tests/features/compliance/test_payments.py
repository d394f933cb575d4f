from decimal import Decimal

import pytest

from counterfoil.commands.accounting.captures import CaptureHold, CaptureTerms
from counterfoil.commands.accounting.holds import PlaceHold, VoidHold
from counterfoil.commands.accounting.transfers import Transfer
from counterfoil.commands.accounting.wallets import SetFrozen
from counterfoil.commands.principals.standing import SetStatus
from counterfoil.commands.principals.users import AddCustomer
from counterfoil.domain.errors import AccountSuspendedError, KycRequiredError, WalletFrozenError
from counterfoil.domain.hold import Hold
from counterfoil.domain.user import Actor, KycStatus, Role, User, UserStatus
from counterfoil.features.compliance.commands.kyc import OverrideKyc, SetKycThreshold
from counterfoil.features.payroll.commands.payroll import PayrollTerms, SubmitPayroll
from counterfoil.features.payroll.domain.payroll import Payroll, SheetSettled
from counterfoil.features.payroll.tasks import pay_payroll
from tests.support.direct import build_journal_command


def create_funded_customer(direct, name):
    """Return the user id and the wallet id of a new customer with 100.00 USD."""
    user = direct.execute(AddCustomer(name, f"{name}@example.com")).state(User).id
    wallet = direct.wallet(owner_id=user)
    direct.execute(build_journal_command((direct.wallet(type="ASSET"), "-100"), (wallet, "100")))
    return user, wallet


def block_user(direct, user):
    direct.sql(
        "UPDATE counterfoil_snapshots SET state = rtrim(state, '}') || %s WHERE key = %s",
        [',"blocked":true}', user],
    )
    direct.engine = direct.new_engine()


def build_transfer(sender, receiver):
    return Transfer(Decimal(1), "USD", receiver_wallet_id=receiver, sender_wallet_id=sender)


def submit_payroll(direct, employer, wallet, **amounts_minor):
    terms = PayrollTerms(employer_wallet_id=wallet, currency="USD", on_duplicate="pay")
    command = SubmitPayroll(
        terms, [f"{name}@example.com" for name in amounts_minor], [*amounts_minor.values()]
    )
    result = direct.run(direct.engine.bus.execute(Actor(employer, Role.CORPORATE), command))
    return result.state(Payroll).id


def pay_and_get_failure_reasons(direct, job_id):
    """Pay the payroll `job_id`, and return each item's failure reason or None."""
    head_before = direct.head()
    direct.run(direct.engine.inject(pay_payroll)(job_id))
    events = direct.run(direct.engine.log.fetch_events(range(head_before + 1, direct.head() + 1)))
    (settled,) = [recorded.event for recorded in events if isinstance(recorded.event, SheetSettled)]
    return [item.reason for item in settled.items]


def test_blocked_user_wallet_rejects_movements_as_frozen(direct):
    (ann, ann_wallet), (_, ben_wallet) = (
        create_funded_customer(direct, "ann"),
        create_funded_customer(direct, "ben"),
    )
    hold_id = direct.execute(PlaceHold(ann_wallet, Decimal(5))).state(Hold).id
    direct.execute(SetFrozen(ann_wallet, True))
    with pytest.raises(WalletFrozenError) as frozen:
        direct.execute(build_transfer(ben_wallet, ann_wallet))
    direct.execute(SetFrozen(ann_wallet, False))
    block_user(direct, ann)

    for command in (
        build_transfer(ben_wallet, ann_wallet),
        build_journal_command((ann_wallet, "-1"), (ben_wallet, "1")),
        build_journal_command((ben_wallet, "-1"), (ann_wallet, "1")),
        PlaceHold(ann_wallet, Decimal(1)),
        CaptureHold(hold_id, CaptureTerms(ben_wallet)),
    ):
        with pytest.raises(WalletFrozenError) as raised:
            direct.execute(command)
        assert str(raised.value) == str(frozen.value)
    with pytest.raises(WalletFrozenError, match="wallets are frozen"):
        direct.execute(build_transfer(ann_wallet, ben_wallet))
    direct.execute(VoidHold(hold_id))
    assert (
        direct.fetch_snapshot_balance_minor(ann_wallet)
        == direct.fetch_snapshot_balance_minor(ben_wallet)
        == 10_000
    )


def test_suspended_user_can_receive_but_not_send(direct):
    (ann, ann_wallet), (_, ben_wallet) = (
        create_funded_customer(direct, "ann"),
        create_funded_customer(direct, "ben"),
    )
    direct.execute(SetStatus(ann, UserStatus.SUSPENDED))
    direct.execute(build_transfer(ben_wallet, ann_wallet))
    with pytest.raises(AccountSuspendedError):
        direct.execute(build_transfer(ann_wallet, ben_wallet))


def test_payroll_checks_employer_kyc_total_and_skips_blocked_employee(direct):
    (employer_id, wallet), (ann, _), _ = (
        create_funded_customer(direct, name) for name in ("boss", "ann", "ben")
    )
    direct.execute(SetKycThreshold("USD", Decimal(10)))
    with pytest.raises(KycRequiredError):
        submit_payroll(direct, employer_id, wallet, ann=600, ben=600)

    direct.execute(OverrideKyc(employer_id, KycStatus.VERIFIED))
    first, second = (
        submit_payroll(direct, employer_id, wallet, ann=600, ben=2000),
        submit_payroll(direct, employer_id, wallet, ben=2000),
    )
    block_user(direct, ann)
    assert pay_and_get_failure_reasons(direct, first) == ["WALLET_FROZEN", None]
    direct.execute(OverrideKyc(employer_id, KycStatus.REJECTED))
    assert pay_and_get_failure_reasons(direct, second) == ["KYC_REQUIRED"]
    assert direct.fetch_snapshot_balance_minor(wallet) == 8000
