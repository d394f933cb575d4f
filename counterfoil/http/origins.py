"""Client address resolution and country blocking."""

from collections.abc import Sequence
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

from falcon.asgi import Request
from falcon.uri import parse_host

from counterfoil.domain.errors import CountryBlockedError, ForbiddenError
from counterfoil.infra.countries import GeoIpDatabase, parse_country_codes
from counterfoil.infra.ip_networks import Network
from counterfoil.infra.proxies import TrustedProxies, parse_trusted_proxies
from counterfoil.infra.settings import Settings

Address = IPv4Address | IPv6Address


def get_client_address(request: Request, proxies: TrustedProxies) -> Address:
    """Return the client's IP address, according to `proxies`.

    Raise `ForbiddenError` if the default setting cannot tell a proxy's header from a client's.
    """
    peer, _ = request.scope["client"]  # Falcon's `remote_addr` would parse the headers too.
    forwarded_for = request.get_header("X-Forwarded-For")
    if isinstance(proxies, list):
        return resolve_forwarded_address(peer, forwarded_for, proxies)
    peer_address = _parse_address(peer)
    if not forwarded_for:
        if request.get_header("Forwarded") or request.get_header("X-Real-IP"):
            raise ForbiddenError(
                "the proxy sent Forwarded or X-Real-IP but no X-Forwarded-For: make it append"
                " the client's address to X-Forwarded-For, or set COUNTERFOIL_TRUSTED_PROXIES"
            )
        return peer_address
    if proxies == "loopback" and not peer_address.is_loopback:
        raise ForbiddenError(
            "X-Forwarded-For came from another host, and COUNTERFOIL_TRUSTED_PROXIES is not set:"
            " set it to the proxy's addresses, or to `none` if there is no proxy"
        )
    with suppress(ValueError):  # Only the last entry is the proxy's own.
        return _parse_address(forwarded_for.rpartition(",")[2].strip())
    return peer_address


def resolve_forwarded_address(
    peer: str, forwarded_for: str | None, proxies: Sequence[Network]
) -> Address:
    """Return the rightmost hop that is not in `proxies`. Hops left of it can be forged."""
    address = _parse_address(peer)
    for hop in reversed((forwarded_for or "").split(",")):
        if not any(address in network for network in proxies):
            break
        try:
            address = _parse_address(hop.strip())
        except ValueError:
            break
    return address


def _parse_address(raw_address: str) -> Address:
    """Parse `raw_address`, dropping any port. Convert an IPv4-mapped address to IPv4."""
    has_port = raw_address.startswith("[") or raw_address.count(":") == 1
    address = ip_address(parse_host(raw_address)[0] if has_port else raw_address)
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address


class Origins:
    def __init__(self, settings: Settings) -> None:
        self._proxies = parse_trusted_proxies(settings.trusted_proxies)
        self.blocked = parse_country_codes(settings.blocked_countries)
        if self.blocked:
            self._countries = GeoIpDatabase(settings.geoip_database or "")

    def get_rate_limit_key(self, request: Request) -> str:
        """Return the client's rate limit key: its IPv4 address, or its IPv6 /64 prefix."""
        return get_client_address(request, self._proxies).packed[:8].hex()

    def check_country(self, request: Request) -> None:
        """Raise `CountryBlockedError` if the client's address is in a blocked country."""
        address = get_client_address(request, self._proxies)
        if (country := self._countries.find_country(address)) in self.blocked:
            raise CountryBlockedError(
                f"this service is not offered in {country}", details={"country": country}
            )
