"""Service keys."""

from msgspec.structs import astuple

from counterfoil.domain.model import Id, Time
from counterfoil.domain.service import Scope, Service
from counterfoil.views.base import View


class KeyView(View):
    id: Id
    name: str
    created_at: Time
    scopes: tuple[Scope, ...]
    wallet_prefix: str | None
    expires_at: Time | None
    templates: tuple[str, ...] | None


def build_key_views(services: list[Service]) -> dict[int, KeyView]:
    """Return a view of each key of `services`, by log position."""
    return {
        key.position: KeyView(key_id, service.name, key.issued_at, *astuple(key.limits))
        for service in services
        for key_id, key in service.keys.items()
    }
