import pytest

from counterfoil.commands.authentication import Authentication, AuthenticationPolicy
from counterfoil.commands.principals.services import IssueKey, generate_api_key, hash_api_key
from counterfoil.domain.errors import ForbiddenError, InvalidTokenError
from counterfoil.domain.user import OPERATOR_ACTOR, Role, User, format_email_alias
from counterfoil.feature import Feature
from counterfoil.feature_set import FeatureSet
from counterfoil.http.access import Authenticator
from counterfoil.infra.store.snapshots import SnapshotRepository


class FixedTokenPolicy(AuthenticationPolicy):
    def __init__(self, snapshots: SnapshotRepository):
        self._snapshots = snapshots

    async def authenticate_token(self, token):
        user = await self._snapshots.find(User, format_email_alias("root@example.com"))
        return (user, "session") if token == "fixed" else None

    async def check_setup_complete(self, user):
        raise ForbiddenError("setup is incomplete")


@pytest.mark.parametrize("policies", [[], [AuthenticationPolicy]])
def test_only_service_keys_authenticate_by_default(direct, policies):
    engine = direct.new_engine(FeatureSet([Feature(name="test", policies=policies)]))
    key = generate_api_key(engine.keyring)
    command = IssueKey("backend", hash_api_key(engine.keyring, key))
    direct.run(engine.bus.execute(OPERATOR_ACTOR, command))
    authenticate = engine.get(Authenticator).authenticate_request

    assert direct.run(authenticate(f"Bearer {key}")).actor.role is Role.SERVICE
    with pytest.raises(InvalidTokenError):
        direct.run(authenticate("Bearer fixed"))
    assert direct.run(engine.get(Authentication).authenticate_cookie("fixed")) is None


def test_every_policy_is_consulted(direct):
    feature = Feature(name="test", policies=[AuthenticationPolicy, FixedTokenPolicy])
    authenticator = direct.new_engine(FeatureSet([feature])).get(Authenticator)

    principal = direct.run(authenticator.authenticate_request("Bearer fixed"))

    assert (principal.actor.role, principal.session_id) == (Role.SUPER_ADMIN, "session")
    with pytest.raises(ForbiddenError):
        direct.run(authenticator.check_setup_complete(principal.user))
    with pytest.raises(InvalidTokenError):
        direct.run(authenticator.authenticate_request("Bearer other"))
