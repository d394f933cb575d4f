"""Mails the tokens that verify an address or reset a password. No token is stored."""

import logging
from collections.abc import Collection

from msgspec import Struct

from counterfoil.commands.principals.users import format_password_credential_key
from counterfoil.domain.user import User, UserStatus, format_email_alias
from counterfoil.features.identity.infra.token_requests import TASK_NAME, TokenRequests
from counterfoil.features.identity.infra.tokens import Purpose, Tokens
from counterfoil.infra.background.effects import Effects
from counterfoil.infra.mail.letters import Template
from counterfoil.infra.mail.mailer import Mailer, has_mail_transport
from counterfoil.infra.mail.refusal import MessageRejectedError
from counterfoil.infra.settings import Settings
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.workers.task import Task

# The templates omit the user's name, which someone else may have entered.
_TEMPLATES = {
    Purpose.VERIFY: Template(
        "Verify your email address",
        "Log in and enter this token within a day:\n\n{{ token }}\n\n"
        "If you did not register, give it to nobody. "
        "To make the account yours, reset the password and then correct the name.",
        "{% if site %}{{ site }}/verify-email?token={{ token }}{% endif %}",
    ),
    Purpose.RESET: Template(
        "Reset your password",
        "Enter this token within an hour to choose a new password:\n\n{{ token }}\n\n"
        "If you did not ask for it, give it to nobody. Your password has not changed.",
        "{% if site %}{{ site }}/reset-password?token={{ token }}{% endif %}",
    ),
}

log = logging.getLogger(__name__)


class TokenMailer(Struct, frozen=True):
    settings: Settings
    snapshots: SnapshotRepository
    tokens: Tokens
    mailer: Mailer

    async def send_token(self, purpose: Purpose, address: str) -> None:
        """Email a token to `address`, if it belongs to an active user who has a password."""
        user = await self.snapshots.find(User, format_email_alias(address))
        if user is None or user.status is not UserStatus.ACTIVE:
            return
        if not await self.snapshots.find_credential(format_password_credential_key(user.id)):
            return  # The operator manages this user's login; a reset would add a second one.
        site_url = (self.settings.public_url or "").rstrip("/")
        token = await self.tokens.sign(purpose, user)
        try:
            await self.mailer.send(address, _TEMPLATES[purpose].fill(site=site_url, token=token))
        except MessageRejectedError as error:
            if not error.for_good:
                raise
            log.warning("mail to user %s failed permanently: %s", user.id, error)


async def _find_pending_requests(
    excluded_ids: Collection[str], limit: int, *, requests: TokenRequests, effects: Effects
) -> list[str]:
    """Return the ids of queued token emails, or no ids while effects are paused."""
    request_ids = await requests.list_pending_ids(excluded_ids, limit)
    return [] if request_ids and await effects.is_paused() else request_ids


async def _send_requested_token(
    request_id: str, *, requests: TokenRequests, mailer: TokenMailer
) -> None:
    """Email the token unless the request has expired, then delete the request."""
    if token_request := await requests.find_unexpired(request_id):
        await mailer.send_token(*token_request)
    await requests.remove(request_id)


MAIL = Task(
    TASK_NAME,
    _find_pending_requests,
    _send_requested_token,
    max_concurrency=4,
    is_enabled=has_mail_transport,
    requires_server=True,
)
