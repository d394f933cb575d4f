"""An administrator's password alone cannot set up TOTP."""

import time
from types import SimpleNamespace

import pytest

from counterfoil.commands.principals.standing import SetRole
from counterfoil.commands.principals.users import CreateUser
from counterfoil.domain.errors import TotpSetupRequiredError
from counterfoil.domain.user import OPERATOR_ACTOR, Profile, Role, User
from counterfoil.features.identity.commands.credentials import OfferTotp, UseCode
from counterfoil.features.identity.domain import TotpEnabled
from counterfoil.features.identity.infra.setup_codes import create_setup_code, is_valid_setup_code
from counterfoil.infra.keyring import Keyring

DAY_S = 24 * 3600


def test_setup_code_is_bound_to_user_epoch_and_time():
    keyring, user, now_s = Keyring("s" * 32), SimpleNamespace(id="ann", epoch=0), time.time()
    code = create_setup_code(keyring, user, now_s)
    assert is_valid_setup_code(keyring, user, code.upper(), now_s + 7 * DAY_S)
    assert not is_valid_setup_code(keyring, user, code, now_s + 8 * DAY_S)
    for other_user in (SimpleNamespace(id="ben", epoch=0), SimpleNamespace(id="ann", epoch=1)):
        assert not is_valid_setup_code(keyring, other_user, code, now_s)


def test_offer_from_before_a_promotion_cannot_be_confirmed(direct):
    profile = Profile("ann@example.com")
    user = direct.execute(CreateUser(Role.CUSTOMER, profile, "no password")).state(User)
    offer = direct.execute(OfferTotp(user.id, 0, "sealed")).state(User).totp.offer
    direct.run(direct.engine.bus.execute(OPERATOR_ACTOR, SetRole(user.id, Role.ADMIN)))
    with pytest.raises(TotpSetupRequiredError):
        direct.execute(UseCode(user.id, 0, offer, TotpEnabled(1, "session")))
