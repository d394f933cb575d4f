"""Velocity limits: counts what a wallet moves in each window, and refuses an excess."""

from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from counterfoil.domain.asset import get_unit
from counterfoil.domain.chart import Chart, VelocityLimit
from counterfoil.domain.errors import LimitExceededError
from counterfoil.domain.model import LedgerState, Time
from counterfoil.domain.wallet import LIMITED_CHART_ALIAS, Turnover, Usage, Wallet

_PERIOD_FORMATS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m"}


def find_limits(ledger_state: LedgerState, wallet: Wallet) -> Sequence[VelocityLimit]:
    """Return the limits of the account that `wallet` matches in the current chart."""
    chart = ledger_state.find(Chart, LIMITED_CHART_ALIAS)
    account = chart and chart.find_account(wallet.name)
    return account.limits if account else ()


@lru_cache(maxsize=256)
def _format_period(at: Time, window: str, time_zone: str) -> str:
    local_time = datetime.fromisoformat(at).astimezone(ZoneInfo(time_zone))
    return f"{local_time.strftime(_PERIOD_FORMATS[window])} {time_zone}"


def _is_current_period(period: str, at: Time) -> bool:
    time_zone = period.partition(" ")[2]
    return any(period == _format_period(at, window, time_zone) for window in _PERIOD_FORMATS)


def has_current_usage(ledger_state: LedgerState, wallet: Wallet, at: Time) -> bool:
    """Return whether a limit has counted any turnover of `wallet` in the period of `at`."""
    usages = (
        (wallet.usage or {}).get(_format_period(at, limit.window, limit.time_zone))
        for limit in find_limits(ledger_state, wallet)
    )
    return any(usage and usage.total != Turnover() for usage in usages)


def add_usage(
    ledger_state: LedgerState,
    wallet: Wallet,
    at: Time,
    change: Turnover,
    *,
    is_enforced: bool = True,
    counted_at: Time | None = None,
) -> Wallet:
    """Return `wallet` with `change` added to the current period of each of its limits.

    A period that has usage is counted until it ends, even if its limit has been removed.
    A negative `change` returns what was counted at `counted_at`, to the periods that counted it.
    Only the writer raises `LimitExceededError`: a replay may have other time zone rules.
    """
    if not ((limits := find_limits(ledger_state, wallet)) or wallet.usage):
        return wallet
    periods = [_format_period(at, limit.window, limit.time_zone) for limit in limits]
    usages = dict.fromkeys(periods, Usage(at, Turnover()))
    for period, usage in (wallet.usage or {}).items():
        if period in usages or _is_current_period(period, at):
            usages[period] = usage
    for period, usage in usages.items():
        if counted_at is None or counted_at >= usage.since:
            usages[period] = Usage(usage.since, usage.total.add(change))
    if is_enforced and ledger_state.is_deciding:
        for limit, period in zip(limits, periods, strict=True):
            _check_limit(ledger_state, wallet, limit, usages[period].total, change)
    return replace(wallet, usage=usages or None)


def _check_limit(
    ledger_state: LedgerState,
    wallet: Wallet,
    limit: VelocityLimit,
    total: Turnover,
    change: Turnover,
) -> None:
    """Raise if `change` increases a measure whose `total` is over its bound in `limit`."""
    unit = get_unit(ledger_state, wallet.asset)
    for name, bound, total_value, added_value in (
        ("maxDebits", limit.max_debits, total.debits_minor, change.debits_minor),
        ("maxCredits", limit.max_credits, total.credits_minor, change.credits_minor),
        ("maxDebitCount", limit.max_debit_count, total.debit_count, change.debit_count),
        ("maxCreditCount", limit.max_credit_count, total.credit_count, change.credit_count),
    ):
        if bound is None or added_value <= 0:
            continue
        format_value = unit.to_major if isinstance(bound, Decimal) else str
        if Decimal(format_value(total_value)) > bound:
            used = format_value(total_value - added_value)
            raise LimitExceededError(
                f"wallet {wallet.name} would exceed {name} of {Decimal(bound):f} for the"
                f" {limit.window} in {limit.time_zone}: {used} is used",
                details={
                    "walletId": wallet.id,
                    "window": limit.window,
                    "timeZone": limit.time_zone,
                    name: f"{Decimal(bound):f}",
                    "used": used,
                },
            )
