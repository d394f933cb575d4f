import time
from types import SimpleNamespace

import jwt
import pytest

from counterfoil.domain.errors import InvalidTokenError
from counterfoil.domain.user import User, format_email_alias
from counterfoil.features.identity.commands.credentials import RotateJwtKey
from counterfoil.features.identity.infra import tokens
from counterfoil.features.identity.infra.tokens import Purpose, Tokens

# PyJWT warns that the key is short for HS512, which is the mistake under test.
pytestmark = pytest.mark.filterwarnings("ignore:The HMAC key")


@pytest.fixture
def signer(direct):
    engine = direct.engine
    user = direct.run(engine.snapshots.find(User, format_email_alias("root@example.com")))

    def sign(purpose=Purpose.ACCESS):
        return direct.run(engine.get(Tokens).sign(purpose, user, "session"))

    def forge(algorithm="HS256", kid="0", **changes):
        """Sign an access token with the first key, with `changes` applied to its claims."""
        claims = jwt.decode(sign(), options={"verify_signature": False}) | changes
        secret = engine.keyring.derive(f"jwt {Purpose.ACCESS} 0")
        key = None if algorithm == "none" else jwt.Key.load(secret, algorithm)
        return jwt.encode(claims, key, algorithm, {"kid": kid})

    def is_valid(token):
        try:
            return direct.run(engine.get(Tokens).read(Purpose.ACCESS, token)).user == user.id
        except InvalidTokenError:
            return False

    return SimpleNamespace(sign=sign, forge=forge, is_valid=is_valid)


def test_expired_unsigned_or_wrong_purpose_token_is_rejected(signer):
    assert signer.is_valid(signer.forge())
    invalid_tokens = [
        signer.forge(exp=int(time.time()) - 1),
        signer.forge("none"),
        signer.forge("HS512"),
        signer.forge(aud=Purpose.RESET),
        signer.forge(kid="1"),
        signer.forge(kid="x"),
        signer.sign(Purpose.RESET),
        signer.sign(Purpose.VERIFY),
    ]
    assert [signer.is_valid(token) for token in invalid_tokens] == [False] * len(invalid_tokens)


def test_retired_key_stays_valid_for_one_token_lifetime(signer, direct, monkeypatch):
    old_token, cached_token, uncached_token = (
        signer.sign(),
        signer.forge(exp=2**40),
        signer.forge(exp=2**41),
    )
    assert signer.is_valid(cached_token)

    direct.execute(RotateJwtKey())

    assert signer.is_valid(old_token)
    assert jwt.get_unverified_header(signer.sign())["kid"] == "1"
    monkeypatch.setattr(tokens, "time", SimpleNamespace(time=lambda: time.time() + 15 * 60 + 1))
    assert [signer.is_valid(token) for token in (old_token, cached_token, uncached_token)] == [
        False
    ] * 3
    assert signer.is_valid(signer.sign())
