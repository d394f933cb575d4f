"""The second proof that an administrator needs to set up TOTP. Only the CLI issues one.

A code is a MAC of the user, their epoch and the day of issue, so nothing is stored. Enabling TOTP
increments the epoch, which makes the code single-use.
"""

import hmac

from counterfoil.domain.user import User
from counterfoil.features.identity.infra.totp import format_code, is_same_code
from counterfoil.infra.keyring import Keyring

SETUP_CODE_LIFETIME_DAYS = 7
_DAY_S = 24 * 3600


def create_setup_code(keyring: Keyring, user: User, now_s: float) -> str:
    """Derive the code that authorizes TOTP setup from the user's id, epoch and the UTC day."""
    message = f"{user.id} {user.epoch} {int(now_s // _DAY_S)}"
    return format_code(hmac.digest(keyring.derive("totp setup"), message.encode(), "sha256"))


def is_valid_setup_code(keyring: Keyring, user: User, code: str, now_s: float) -> bool:
    return any(
        is_same_code(code, create_setup_code(keyring, user, now_s - age_days * _DAY_S))
        for age_days in range(SETUP_CODE_LIFETIME_DAYS + 1)
    )
