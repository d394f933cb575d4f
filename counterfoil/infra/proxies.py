"""Parses COUNTERFOIL_TRUSTED_PROXIES."""

from typing import Literal

from counterfoil.infra.ip_networks import Network, parse_networks

type TrustedProxies = list[Network] | Literal["peer", "loopback"]
"""Networks are trusted for any number of hops. `peer` trusts the connection's peer for one hop.
`loopback`, the default, does so only if that peer is on this host."""


def parse_trusted_proxies(raw_value: str | None) -> TrustedProxies:
    """Parse `peer`, `none` or comma-separated CIDR networks. None means `loopback`."""
    match raw_value:
        case None:
            return "loopback"
        case "peer":
            return "peer"
        case "none":
            return []
        case _:
            return parse_networks(raw_value)
