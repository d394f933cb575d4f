"""SSRF protection: the IP addresses to which a user-supplied URL may resolve."""

from collections.abc import Sequence
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network

Network = IPv4Network | IPv6Network

_IPV4_EMBEDDING_NETWORKS = (
    IPv6Network("::ffff:0:0/96"),
    IPv6Network("64:ff9b::/96"),
)  # Mapped, and NAT64.
_IPV6_UNICAST = IPv6Network("2000::/3")
_NOT_PUBLIC = (
    ip_network("168.63.129.16/32"),  # Azure's host agent.
    ip_network("192.0.0.0/24"),  # Protocol assignments.
    ip_network("192.88.99.0/24"),  # 6to4 relays.
    ip_network("224.0.0.0/4"),  # Multicast.
    ip_network("2001::/23"),  # Protocol assignments, with Teredo.
    ip_network("2002::/16"),  # 6to4.
    ip_network("3fff::/20"),  # Documentation.
)
"""Non-public networks that `is_global` accepts in some or all versions of Python."""


def parse_networks(raw_value: str | None) -> list[Network]:
    """Parse comma-separated networks in CIDR notation."""
    return [ip_network(cidr) for cidr in (raw_value or "").replace(",", " ").split()]


def is_permitted(raw_address: str, allowed: Sequence[Network]) -> bool:
    """Return True if `raw_address` is public, or in one of the `allowed` networks."""
    address = ip_address(raw_address)
    if any(address in network for network in _IPV4_EMBEDDING_NETWORKS):
        address = IPv4Address(address.packed[-4:])
    if any(address in network for network in allowed):
        return True
    if isinstance(address, IPv6Address) and address not in _IPV6_UNICAST:
        return False
    return address.is_global and not any(address in network for network in _NOT_PUBLIC)
