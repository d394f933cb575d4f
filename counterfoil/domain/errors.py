"""Domain errors: the named reasons for which a request is rejected and nothing is written."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

from msgspec import Struct


def join_path(prefix: str, field: str | None) -> str:
    """Return the path of `field` inside the value at `prefix`. Either may be empty."""
    return ".".join(filter(None, (prefix, field)))


class DomainError(Exception):
    """A rejected request. Programs read `code`, `field` and `details`, never the message.

    `field` is the path of the one input at fault, such as `entries[1].amount`. `details` holds
    the values in the message, JSON-ready, with camelCase keys and amounts in major units.
    The caller sees all of them: include no secret, personal data or balance hidden from it.
    """

    code: ClassVar[str]
    index: int | None = None
    """Which item of a batch was refused."""

    def __init__(
        self, message: str, *, field: str | None = None, details: dict[str, Any] | None = None
    ) -> None:
        super().__init__(message)
        self.field = field
        self.details = details or {}

    @classmethod
    def for_field(cls, field: str, reason: str, details: dict[str, Any] | None = None) -> Self:
        """Build the error "`field` `reason`". A client can put its own label before `reason`."""
        return cls(f"{field} {reason}", field=field, details={"reason": reason, **(details or {})})

    def with_field(self, field: str | None) -> Self:
        """Set `field`, for a caller that knows which input caused this error. Return `self`."""
        self.field = field
        return self

    def prefix_path(self, prefix: str, separator: str = ": ") -> Self:
        """Prepend `prefix`, such as `items[2]`, to `field` and the message. Return `self`."""
        self.field = join_path(prefix, self.field)
        self.args = (f"{prefix}{separator}{self}",)
        return self


@contextmanager
def attribute_errors(field: str, *error_types: type[DomainError]) -> Iterator[None]:
    """Set `field` on an error of `error_types` (by default any `DomainError`) from the block."""
    try:
        yield
    except DomainError as error:
        if not error_types or isinstance(error, error_types):
            error.field = field
        raise


class InvalidInputError(DomainError):
    code = "VALIDATION_ERROR"


class InvalidValueError(InvalidInputError, ValueError):
    """For `__post_init__`, where msgspec adds the struct's path only to a `ValueError`."""


class IdempotencyKeyRequiredError(InvalidInputError):
    code = "IDEMPOTENCY_KEY_REQUIRED"


class MissingBusinessIdError(InvalidInputError):
    code = "MISSING_BUSINESS_ID"


class Fault(Struct, frozen=True):
    """A mistake in a file. Rows count from the top, as a spreadsheet shows them."""

    row: int
    column: str | None
    message: str

    def __str__(self) -> str:
        column = f", column {self.column}" if self.column else ""
        return f"row {self.row}{column}: {self.message}"


class BadFileError(InvalidInputError):
    def __init__(self, faults: list[Fault]) -> None:
        more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
        super().__init__(f"{faults[0]}{more}")
        self.faults = faults


class TooLargeError(DomainError):
    code = "PAYLOAD_TOO_LARGE"


class TooManyStreamsError(DomainError):
    code = "TOO_MANY_STREAMS"


class RateLimitedError(DomainError):
    code = "RATE_LIMITED"

    def __init__(self, limit: str, wait_s: int) -> None:
        super().__init__(f"{limit}: try again in {wait_s} s", details={"retryAfterSeconds": wait_s})
        self.wait_s = wait_s


class UnauthenticatedError(DomainError):
    code = "MISSING_AUTH"


class InvalidTokenError(UnauthenticatedError):
    code = "INVALID_TOKEN"


class InvalidCredentialsError(UnauthenticatedError):
    code = "INVALID_CREDENTIALS"


class TotpRequiredError(UnauthenticatedError):
    code = "TOTP_REQUIRED"


class ForbiddenError(DomainError):
    code = "FORBIDDEN"


class AccountSuspendedError(ForbiddenError):
    code = "ACCOUNT_SUSPENDED"


class BusinessNotFoundError(ForbiddenError):
    code = "BUSINESS_NOT_FOUND"


class BusinessSuspendedError(ForbiddenError):
    code = "BUSINESS_SUSPENDED"


class KycRequiredError(ForbiddenError):
    code = "KYC_REQUIRED"


class CountryBlockedError(ForbiddenError):
    code = "COUNTRY_BLOCKED"


class TotpSetupRequiredError(ForbiddenError):
    code = "TOTP_SETUP_REQUIRED"


class NotFoundError(DomainError):
    code = "NOT_FOUND"


class ConflictError(DomainError):
    code = "INVALID_STATE"


class AlreadyExistsError(ConflictError):
    code = "ALREADY_EXISTS"


class AlreadyReversedError(ConflictError):
    code = "ALREADY_REVERSED"


class DuplicatePaymentError(ConflictError):
    code = "DUPLICATE_PAYMENT"


class IdempotencyKeyMismatchError(ConflictError):
    code = "IDEMPOTENCY_KEY_MISMATCH"


class IdempotencyKeyExpiredError(DomainError):
    code = "IDEMPOTENCY_KEY_EXPIRED"

    def __init__(self, position: int) -> None:
        super().__init__(
            f"this idempotency key has expired, and already wrote record {position}",
            details={"position": position},
        )
        self.position = position


class BusinessRuleError(DomainError):
    """The request is well formed, but the books cannot take it."""


class InsufficientFundsError(BusinessRuleError):
    code = "INSUFFICIENT_FUNDS"


class UnbalancedError(BusinessRuleError):
    code = "UNBALANCED"


class CurrencyMismatchError(BusinessRuleError):
    code = "CURRENCY_MISMATCH"


class WalletFrozenError(BusinessRuleError):
    code = "WALLET_FROZEN"


class ConditionFailedError(BusinessRuleError):
    code = "CONDITION_FAILED"


class LimitExceededError(BusinessRuleError):
    code = "LIMIT_EXCEEDED"


class DailyLimitReachedError(BusinessRuleError):
    code = "DAILY_LIMIT_REACHED"


class PeriodClosedError(BusinessRuleError):
    code = "PERIOD_CLOSED"


class FxQuoteExpiredError(BusinessRuleError):
    code = "FX_QUOTE_EXPIRED"


class FxQuoteAlreadyUsedError(BusinessRuleError):
    code = "FX_QUOTE_ALREADY_USED"


class UnavailableError(DomainError):
    code = "UNAVAILABLE"


class FxProviderUnavailableError(UnavailableError):
    code = "FX_PROVIDER_UNAVAILABLE"
