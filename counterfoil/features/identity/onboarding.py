"""Issues a setup code to an administrator who must turn on TOTP."""

import time

from counterfoil.commands.principals.policies import OnboardingPolicy
from counterfoil.domain.ledger import LEDGER_ID, Ledger
from counterfoil.domain.user import User
from counterfoil.features.identity.domain import is_totp_mandatory
from counterfoil.features.identity.infra.setup_codes import (
    SETUP_CODE_LIFETIME_DAYS,
    create_setup_code,
)
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.store.snapshots import SnapshotRepository


class SetupCodePolicy(OnboardingPolicy):
    def __init__(self, snapshots: SnapshotRepository, keyring: Keyring) -> None:
        self._snapshots = snapshots
        self._keyring = keyring

    async def describe_login_setup(self, user: User) -> str | None:
        """Return a line with a TOTP setup code, or None if `user` needs no such code."""
        ledger = await self._snapshots.find(Ledger, LEDGER_ID)
        if user.totp_enabled or not is_totp_mandatory(user, ledger):
            return None
        code = create_setup_code(self._keyring, user, time.time())
        return f"Setup code for two-factor login, valid for {SETUP_CODE_LIFETIME_DAYS} days: {code}"
