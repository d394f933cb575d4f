"""Revenue records: their canonical form, their totals, and which transfers count as revenue."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal

from msgspec import Struct

from counterfoil.domain.errors import BadFileError, Fault, InvalidInputError
from counterfoil.domain.model import Id, Time
from counterfoil.domain.money import Digits, Unit
from counterfoil.domain.transfer import Kind, TransferPosted
from counterfoil.features.attestations.domain.attestation import Total
from counterfoil.features.attestations.domain.calendar import get_period_bounds, parse_time_zone

MAX_RECORDS = 250_000
MAX_ID_LENGTH = 255
MAX_FAULTS = 100

RevenueType = Literal["payment", "refund"]

_SALES = frozenset({Kind.TRANSFER, Kind.FX, Kind.CAPTURE, Kind.ESCROW_RELEASE})
"""A journal may be a deposit or a loan, and a payroll's payment is a wage."""


class Entry(Struct, gc=False):
    """An unvalidated input record. A naive `date` is in the business's time zone."""

    row: int
    id: str
    date: datetime
    type: RevenueType
    currency: str
    amount: Decimal


class Revenue(Struct, gc=False):
    id: str
    date: str
    """RFC 3339, in the business's time zone."""
    type: RevenueType
    currency: str
    amount: Digits


def check_record_count(record_count: int) -> None:
    if record_count > MAX_RECORDS:
        raise InvalidInputError(
            f"an attestation takes {MAX_RECORDS:,} records at most", details={"limit": MAX_RECORDS}
        )


class _Normaliser:
    def __init__(self, units: Mapping[str, Unit], period: str, zone: str, now: Time) -> None:
        self._units = units
        self._period = f"{period} in {zone}"
        self._zone = parse_time_zone(zone)
        self._start, self._end = map(datetime.fromisoformat, get_period_bounds(period, zone))
        self._now = datetime.fromisoformat(now)
        self._rows: dict[str, int] = {}

    def normalise_entry(self, entry: Entry) -> Revenue:
        """Validate `entry` and return its canonical record. Track its id to reject duplicates."""
        entry_id = entry.id
        if not (0 < len(entry_id) <= MAX_ID_LENGTH and entry_id.isprintable()):
            raise InvalidInputError(f"id must be 1 to {MAX_ID_LENGTH} printable characters")
        if entry_id in self._rows:
            raise InvalidInputError(f"id {entry_id} is a duplicate of row {self._rows[entry_id]}")
        self._rows[entry_id] = entry.row
        if (unit := self._units.get(entry.currency)) is None:
            raise InvalidInputError("currency is neither in ISO 4217 nor a registered asset")
        amount_minor = unit.to_minor(entry.amount)
        return Revenue(
            entry_id, self._format_local_date(entry.date), entry.type, unit.code, str(amount_minor)
        )

    def _format_local_date(self, date: datetime) -> str:
        """Format `date` in the business's zone. Raise if it is outside the period or future."""
        try:
            utc_date = (date if date.tzinfo else date.replace(tzinfo=self._zone)).astimezone(UTC)
        except OverflowError:
            utc_date = None
        if utc_date is None or not self._start <= utc_date < self._end:
            raise InvalidInputError(f"date {date.isoformat()} is outside {self._period}")
        if utc_date > self._now:
            raise InvalidInputError(f"date {date.isoformat()} is in the future")
        return utc_date.astimezone(self._zone).isoformat()


def normalise_entries(
    entries: Iterable[Entry], units: Mapping[str, Unit], period: str, zone: str, now: Time
) -> list[Revenue]:
    """Convert `entries` to canonical records, or raise `BadFileError` listing the invalid rows."""
    normalise_entry = _Normaliser(units, period, zone, now).normalise_entry
    records, faults = [], []
    for entry in entries:
        try:
            records.append(normalise_entry(entry))
        except InvalidInputError as error:
            faults.append(Fault(entry.row, None, str(error)))
            if len(faults) == MAX_FAULTS:
                break
    if faults:
        raise BadFileError(faults)
    return records


def compute_totals(records: Iterable[Revenue], units: Mapping[str, Unit]) -> tuple[Total, ...]:
    """Return the payment and refund totals of `records`, by currency."""
    sums: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for record in records:
        sums[record.currency][record.type == "refund"] += int(record.amount)
    return tuple(
        Total(code, units[code].decimals, str(payments), str(refunds))
        for code, (payments, refunds) in sorted(sums.items())
    )


def extract_revenue(
    transfer: TransferPosted, wallet_ids: Collection[Id], original: TransferPosted | None = None
) -> Iterator[tuple[RevenueType, str, int]]:
    """Yield (type, asset, minor units) for the net effect of a sale or refund on `wallet_ids`.

    A transfer between those wallets nets to zero, or to its fee, whose sign excludes it.
    A pro rata refund needs its `original`: with `wallet_ids` on both sides of it, rounding can
    give the net of one part either sign.
    """
    if transfer.shape not in _SALES:
        return
    if transfer.shape is Kind.FX and sum(leg.wallet in wallet_ids for leg in transfer.postings) > 1:
        return  # An exchange between the business's own wallets.
    for asset, net_minor in _compute_nets(transfer, wallet_ids).items():
        if original is None:
            is_revenue = net_minor < 0 if transfer.kind is Kind.REFUND else net_minor > 0
        else:
            is_revenue = net_minor != 0 and _compute_nets(original, wallet_ids)[asset] > 0
        if is_revenue:
            yield "payment" if net_minor > 0 else "refund", asset, abs(net_minor)


def _compute_nets(transfer: TransferPosted, wallet_ids: Collection[Id]) -> dict[str, int]:
    net_minor_by_asset: dict[str, int] = defaultdict(int)
    for posting in transfer.postings:
        if posting.wallet in wallet_ids:
            net_minor_by_asset[posting.asset] += int(posting.amount)
    return net_minor_by_asset
