"""The European Central Bank's euro reference rates, from its daily file or its history."""

import asyncio
import csv
import zlib
from collections.abc import Iterator
from datetime import UTC, datetime
from decimal import Decimal
from io import BytesIO, StringIO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.time import format_timestamp
from counterfoil.features.fx.domain.rates import Rates, parse_exchange_rate
from counterfoil.features.fx.infra.feed import Feed, make_unavailable_error
from counterfoil.infra.download import MAX_BYTES, download

_NO_RATE = ("", "N/A")
_PARSE_ERRORS = (ValueError, ArithmeticError, InvalidInputError, csv.Error)
_ARCHIVE_ERRORS = (BadZipFile, zlib.error, EOFError, RuntimeError, OverflowError)


class Ecb(Feed):
    async def _download_rates(self) -> Rates:
        return await asyncio.to_thread(
            parse_latest_rates, await download(self._url, self._timeout_s)
        )


def parse_latest_rates(content: bytes) -> Rates:
    """Parse the most recent rates in the ECB file `content`."""
    for rates in parse_daily_rates(content):
        return rates
    raise make_unavailable_error("the file has no rates")


def parse_daily_rates(content: bytes) -> Iterator[Rates]:
    """Parse a CSV file, or a ZIP of one. Yield each day's rates in file order: newest first."""
    try:
        rows = csv.reader(StringIO(_unzip(content).decode("utf-8-sig")), skipinitialspace=True)
        first_header, *codes = next(rows, [""])
        if first_header != "Date":
            raise ValueError("the first column is not Date")
        for day, *cells in filter(None, rows):
            pairs = zip(codes, cells, strict=True)  # A truncated row lacks its last comma.
            rates = {
                code: parse_exchange_rate(Decimal(cell), code)
                for code, cell in pairs
                if cell not in _NO_RATE
            }
            yield Rates("EUR", rates, format_timestamp(_parse_date(day)))
    except _PARSE_ERRORS + _ARCHIVE_ERRORS:
        raise make_unavailable_error(
            "the file is damaged, or not in the ECB's CSV format"
        ) from None


def _parse_date(day: str) -> datetime:
    """Return midnight UTC. The files have no time, and midnight never understates a rate's age."""
    return datetime.strptime(day, "%Y-%m-%d" if "-" in day else "%d %B %Y").replace(tzinfo=UTC)


def _unzip(content: bytes) -> bytes:
    if not content.startswith(b"PK"):
        return content
    with ZipFile(BytesIO(content)) as archive:
        (member,) = archive.infolist()
        if member.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise ValueError("zipfile cannot bound what other methods unpack")
        with archive.open(member) as file:
            decompressed = file.read(MAX_BYTES + 1)
    if len(decompressed) > MAX_BYTES:
        raise make_unavailable_error(f"the file is over the limit of {MAX_BYTES // 2**20} MiB")
    return decompressed
