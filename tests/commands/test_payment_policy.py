"""A feature's `PaymentPolicy`, on a ledger that has no other feature."""

from decimal import Decimal

import pytest

from counterfoil.commands.accounting.transfers import Transfer
from counterfoil.commands.principals.users import AddCustomer
from counterfoil.domain.compliance import PaymentPolicy
from counterfoil.domain.errors import ForbiddenError
from counterfoil.domain.user import User
from counterfoil.domain.wallet import Wallet
from counterfoil.feature import Feature
from counterfoil.feature_set import FeatureSet
from tests.support.direct import build_journal_command


class MaxAmountPolicy(PaymentPolicy):
    def check_amount(self, payer, asset, amount_minor):
        if amount_minor > 1_000:
            raise ForbiddenError("amount_minor is over 1000")


def test_policy_limits_users_but_not_the_operator(direct):
    direct.engine = direct.new_engine(FeatureSet([Feature(name="max", policies=[MaxAmountPolicy])]))
    user_wallet = direct.wallet(owner_id=direct.execute(AddCustomer("ann")).state(User).id)
    operator_wallet = direct.wallet()
    direct.execute(
        build_journal_command((direct.wallet(type="ASSET"), "-50"), (operator_wallet, "50"))
    )

    def post_transfer(sender, receiver, amount):
        direct.execute(
            Transfer(Decimal(amount), "USD", receiver_wallet_id=receiver, sender_wallet_id=sender)
        )

    post_transfer(operator_wallet, user_wallet, "50.00")
    post_transfer(user_wallet, operator_wallet, "10.00")
    with pytest.raises(ForbiddenError, match="over 1000"):
        post_transfer(user_wallet, operator_wallet, "10.01")
    assert direct.run(direct.engine.snapshots.find(Wallet, user_wallet)).balance_minor == 4_000
