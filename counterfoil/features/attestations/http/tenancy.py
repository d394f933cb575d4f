"""Which business a request is for, and whether the caller may act for it."""

import logging
import re

from falcon.asgi import Request

from counterfoil.commands.fields import is_uuid
from counterfoil.domain.errors import MissingBusinessIdError
from counterfoil.features.attestations.domain.business import Business, require_owned_business
from counterfoil.http.access import Principal
from counterfoil.http.call import RequestContext
from counterfoil.http.routing import Guard
from counterfoil.infra.store.snapshots import SnapshotRepository

HEADER = "x-business-id"
ID_PATTERN = "^[a-zA-Z0-9_-]{1,50}$"

log = logging.getLogger(__name__)


async def get_request_business(call: RequestContext) -> Business:
    """Return the business that `BUSINESS_GUARD` authorised for this request."""
    business: Business = call.request.context.business
    return business


async def authorise_business(
    request: Request, principal: Principal, *, snapshots: SnapshotRepository
) -> None:
    """Store the business in `HEADER` on `request`. Raise unless `principal` owns it."""
    raw_id = request.get_header(HEADER) or ""
    if not re.fullmatch(ID_PATTERN, raw_id):
        raise MissingBusinessIdError(f"send the id of your business in the header {HEADER}")
    stored_business = None
    try:
        if is_uuid(raw_id):
            stored_business = await snapshots.find(Business, raw_id.lower())
    except Exception:
        log.exception("failed to load business %s; denying access", raw_id)
    request.context.business = require_owned_business(stored_business, principal.actor.id)


BUSINESS_GUARD = Guard(authorise_business, HEADER, ID_PATTERN)
