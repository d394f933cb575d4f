"""Client for Sumsub identity verification: signs requests and verifies webhooks."""

import hmac
import logging
import time
from datetime import UTC, datetime

import msgspec
from msgspec import Struct

from counterfoil.domain.errors import (
    InvalidInputError,
    InvalidTokenError,
    NotFoundError,
    UnavailableError,
)
from counterfoil.domain.model import Id, Time
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.user import KycStatus
from counterfoil.features.compliance.settings import SumsubSettings
lazy from counterfoil.infra.download import (  # httpx slows every command.
    RequestFailedError,
    download,
)

TOKEN_LIFETIME_S = 600
_TIMEOUT_S = 10
_DIGESTS = {"HMAC_SHA256_HEX": "sha256", "HMAC_SHA512_HEX": "sha512"}
_KYC_STATUSES = {
    ("applicantPending", None): KycStatus.PENDING,
    ("applicantOnHold", None): KycStatus.PENDING,
    ("applicantReset", None): KycStatus.NOT_STARTED,
    ("applicantReviewed", "GREEN"): KycStatus.VERIFIED,
    ("applicantReviewed", "RED"): KycStatus.REJECTED,
    ("applicantWorkflowCompleted", "GREEN"): KycStatus.VERIFIED,
    ("applicantWorkflowCompleted", "RED"): KycStatus.REJECTED,
    ("applicantWorkflowFailed", "RED"): KycStatus.REJECTED,
}
"""Keyed by webhook type and `reviewAnswer`. None matches any `reviewAnswer`."""

log = logging.getLogger(__name__)


class KycReport(Struct, frozen=True):
    user: Id
    status: KycStatus
    as_of: Time


class _Token(Struct):
    token: str


class _Review(Struct, rename="camel"):
    review_answer: str | None = None
    review_reject_type: str | None = None


class _Webhook(Struct, rename="camel"):
    type: str
    external_user_id: str | None = None
    level_name: str | None = None
    review_result: _Review | None = None
    created_at_ms: datetime | None = None
    """Despite its name it is a date and time, in UTC."""
    sandbox_mode: bool | None = None
    test_mode: bool | None = None


class Sumsub:
    def __init__(self, settings: SumsubSettings) -> None:
        """Raise `NotFoundError` if `settings` has no Sumsub credentials."""
        token, key = settings.sumsub_app_token, settings.sumsub_secret_key
        level, webhook_secret = settings.sumsub_level, settings.sumsub_webhook_secret
        if not (token and key and level and webhook_secret):
            raise NotFoundError("this ledger does not use Sumsub")
        self._url, self._app_token, self.level = settings.sumsub_url, token, level
        self._key, self._webhook_secret = key.encode(), webhook_secret.encode()

    async def fetch_access_token(self, user: Id) -> str:
        """Fetch a token for Sumsub's SDK, which creates the applicant. Send only the user id."""
        path, now = "/resources/accessTokens/sdk", str(int(time.time()))
        body = msgspec.json.encode(
            {"userId": user, "levelName": self.level, "ttlInSecs": TOKEN_LIFETIME_S}
        )
        signature = hmac.digest(self._key, f"{now}POST{path}".encode() + body, "sha256")
        headers = {
            "Content-Type": "application/json",
            "X-App-Token": self._app_token,
            "X-App-Access-Ts": now,
            "X-App-Access-Sig": signature.hex(),
        }
        try:
            response_body = await download(
                self._url + path, _TIMEOUT_S, headers=headers, body=body, service="sumsub"
            )
            return msgspec.json.decode(response_body, type=_Token).token
        except RequestFailedError as error:
            cause = str(error)
        except msgspec.DecodeError, UnicodeDecodeError:
            cause = "the response has an unexpected format"
        log.warning("Sumsub token request failed: %s", cause)
        raise UnavailableError(f"Sumsub token request failed: {cause}")

    def parse_webhook(
        self, body: bytes, digest: str | None, algorithm: str | None
    ) -> KycReport | str:
        """Verify and parse a webhook. Return its KYC report, or the reason for ignoring it."""
        hash_name = _DIGESTS.get(algorithm or "")
        if not hash_name or not hmac.compare_digest(
            hmac.digest(self._webhook_secret, body, hash_name).hex().encode(),
            (digest or "").encode(),
        ):
            raise InvalidTokenError(
                f"X-Payload-Digest must sign the body by {' or '.join(_DIGESTS)}"
            )
        try:
            webhook = msgspec.json.decode(body, type=_Webhook, strict=False)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InvalidInputError(f"the body is not a Sumsub webhook: {error}") from None
        review = webhook.review_result or _Review()
        status = _KYC_STATUSES.get((webhook.type, review.review_answer)) or _KYC_STATUSES.get(
            (webhook.type, None)
        )
        if status is KycStatus.REJECTED and review.review_reject_type == "RETRY":
            status = KycStatus.NOT_STARTED  # Sumsub asks the applicant to resubmit.
        if status is None:
            return "it changes no status"
        if webhook.test_mode or (webhook.sandbox_mode and not self._app_token.startswith("sbx:")):
            return "it is a test, or from the sandbox"
        # A final rejection or a reset applies to the applicant, who may have changed level since.
        applies_to_all_levels = status is KycStatus.REJECTED or webhook.type == "applicantReset"
        if webhook.level_name != self.level and not applies_to_all_levels:
            return "it is about another level"
        if not (created_at := webhook.created_at_ms):
            raise InvalidInputError("createdAtMs is missing")
        as_of = format_timestamp(
            created_at if created_at.tzinfo else created_at.replace(tzinfo=UTC)
        )
        return KycReport(webhook.external_user_id or "", status, as_of)
