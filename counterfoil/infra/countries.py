"""Looks up the country of an IP address in a MaxMind-format database."""

import re
from ipaddress import IPv4Address, IPv6Address
from itertools import islice
from pathlib import Path

import maxminddb

_SAMPLE_SIZE = 1_000


def parse_country_codes(raw_value: str | None) -> frozenset[str]:
    """Parse comma-separated ISO 3166 codes, or raise `ValueError`."""
    codes = frozenset((raw_value or "").upper().replace(",", " ").split())
    if not all(re.fullmatch("[A-Z]{2}", code) for code in codes):
        raise ValueError("expected comma-separated two-letter ISO 3166 codes")
    return codes


class GeoIpDatabase:
    def __init__(self, path: str) -> None:
        """Open `path`. Raise `ValueError` if it is unreadable or has no countries."""
        try:
            self._reader = maxminddb.open_database(Path(path).expanduser())
            has_countries = any(
                _get_country_code(record) for _, record in islice(self._reader, _SAMPLE_SIZE)
            )
        except (OSError, maxminddb.InvalidDatabaseError) as error:
            raise ValueError(str(error)) from None
        if not has_countries:  # Otherwise a database of another type would silently block nobody.
            raise ValueError("its records have no country.iso_code")
        self._ip_version = self._reader.metadata().ip_version

    def find_country(self, address: IPv4Address | IPv6Address) -> str | None:
        """Return the ISO 3166 country code of `address`, or None if it is unknown."""
        return (
            _get_country_code(self._reader.get(address))
            if address.version <= self._ip_version
            else None
        )


def _get_country_code(record: object) -> str | None:
    """Return the ISO code of the record's `country`, else its `registered_country`, else None."""
    for field in ("country", "registered_country"):
        country = record.get(field) if isinstance(record, dict) else None
        if isinstance(country, dict) and (code := country.get("iso_code")):
            return str(code)
    return None
