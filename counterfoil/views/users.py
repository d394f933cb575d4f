"""Users."""

from counterfoil.domain.model import Id, Time
from counterfoil.domain.user import KycStatus, Role, User, UserStatus
from counterfoil.views.base import View


class UserView(View):
    id: Id
    email: str | None
    first_name: str | None
    last_name: str | None
    role: Role
    status: UserStatus
    email_verified: bool
    totp_enabled: bool
    kyc_status: KycStatus
    kyc_version: int
    created_at: Time
    external_id: str | None = None


class AboutUser(View):
    user: UserView


def build_user_view(user: User) -> UserView:
    profile = user.profile
    return UserView(
        user.id,
        profile.email,
        profile.first_name,
        profile.last_name,
        user.role,
        user.status,
        user.email_verified,
        user.totp_enabled,
        user.kyc,
        user.kyc_version,
        user.registered_at,
        profile.external_id,
    )


class UserSummary(View):
    """For events, which travel far and so hold nothing personal."""

    id: Id
    kyc_status: KycStatus
    totp_enabled: bool
    recovery_codes_left: int


def make_user_summary(user: User) -> UserSummary:
    recovery_code_count = len(user.totp.recovery_codes) if user.totp else 0
    return UserSummary(user.id, user.kyc, user.totp_enabled, recovery_code_count)
