"""A wallet's name in place of its id, in the path parameter `wallet_id`."""

from urllib.parse import unquote

from falcon.asgi import Request

from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.model import Id, make_not_found_error
from counterfoil.domain.wallet import Wallet, get_wallet_key, normalize_wallet_reference
from counterfoil.http.call import RequestContext

WALLET_PARAMETER = "wallet_id"


def preserve_encoded_slashes(request: Request) -> None:
    """Keep `%2F` and `%25` encoded in `request.path`, so that a name stays one path segment."""
    segments = request.scope["raw_path"].decode().removesuffix("/").split("/")
    request.path = "/".join(
        unquote(segment).replace("%", "%25").replace("/", "%2F") for segment in segments
    )


def parse_wallet_parameter(segment: str) -> str:
    """Return the normalized id or name in `segment`. Raise `NotFoundError` if it is neither."""
    reference = unquote(segment)
    try:
        return normalize_wallet_reference(reference, WALLET_PARAMETER)
    except InvalidInputError:
        raise make_not_found_error(Wallet, reference[:255]) from None


async def resolve_wallet_id(call: RequestContext, reference: str) -> Id:
    """Return the id for `reference`. A name that the caller may not see is reported as missing."""
    key = get_wallet_key(normalized := normalize_wallet_reference(reference, "walletId"))
    if key == normalized:
        return key
    wallet = await call.container.snapshots.find(Wallet, key)
    if wallet is None or not call.may_see(wallet):
        raise make_not_found_error(Wallet, normalized)
    return wallet.id
