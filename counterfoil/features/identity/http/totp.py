"""Enabling and disabling TOTP."""

from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.features.identity.commands.logins import Logins
from counterfoil.features.identity.http.auth import Code
from counterfoil.http.access import USERS
from counterfoil.http.call import Key, RequestContext
from counterfoil.http.routing import Routes
from counterfoil.infra.limits import Bucket
from counterfoil.views.base import View

routes = Routes("Authentication")


class TotpSetup(Input):
    password: str
    setup_code: Code | None = None


class TotpConfirmation(Input):
    code: Code


class TotpRemoval(Input):
    password: str
    code: Code


class TotpSecret(View):
    secret: str
    uri: str


class RecoveryCodes(View):
    recovery_codes: tuple[str, ...]


@routes("POST /auth/totp/setup", USERS, key=Key.IGNORED, before_totp=True, bucket=Bucket.LOGIN)
async def set_up_totp(call: RequestContext, body: TotpSetup, *, logins: Logins) -> TotpSecret:
    """Make a secret for an authenticator app. It counts once it is confirmed.

    An administrator also gives `setupCode`, from `counterfoil users setup-code`.
    """
    factor = await logins.offer_totp(call.user, call.session_id, body.password, body.setup_code)
    return TotpSecret(factor.secret, factor.format_uri(call.user.profile.email or call.user.id))


@routes("POST /auth/totp/confirm", USERS, key=Key.IGNORED, before_totp=True, bucket=Bucket.CODE)
async def confirm_totp(
    call: RequestContext, body: TotpConfirmation, *, logins: Logins
) -> RecoveryCodes:
    """Turn TOTP on, and end your other sessions.

    Only this answer shows the recovery codes. If it is lost, send the same code again at once.
    """
    return RecoveryCodes(await logins.enable_totp(call.user, call.session_id, body.code))


@routes("POST /auth/totp/disable", USERS, key=Key.IGNORED, bucket=Bucket.CODE)
async def disable_totp(call: RequestContext, body: TotpRemoval, *, logins: Logins) -> None:
    """Turn TOTP off, and end your other sessions. `code` may be a recovery code."""
    await logins.disable_totp(call.user, call.session_id, body.password, body.code)
