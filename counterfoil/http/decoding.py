"""Decodes request bytes to typed values, or raises an error that names the invalid field."""

from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import msgspec
from falcon.asgi import Request

from counterfoil.commands.validation import convert_input, convert_validation_error
from counterfoil.domain.errors import InvalidInputError, TooLargeError
from counterfoil.http.admission import SMALL_BODY_BYTES, MemoryBudget
from counterfoil.http.streaming import get_disconnect_check

MAX_BODY_BYTES = 8 * 2**20
MAX_COMMAS = 1_000_000


_body_budget = MemoryBudget("bodies", 8 * MAX_BODY_BYTES)


async def read_body(
    request: Request, limit_bytes: int = MAX_BODY_BYTES, memory_budget: MemoryBudget = _body_budget
) -> bytes:
    """Read at most `limit_bytes` of body. A large body is reserved from `memory_budget`."""
    declared_bytes = request.content_length
    if declared_bytes is not None and declared_bytes > limit_bytes:
        raise _make_too_large_error(limit_bytes)
    body = await request.stream.read(SMALL_BODY_BYTES + 1)
    if len(body) > SMALL_BODY_BYTES:
        memory_budget.take(declared_bytes or limit_bytes)
        buffer = bytearray(body)
        while len(buffer) <= limit_bytes and (chunk := await request.stream.read(SMALL_BODY_BYTES)):
            buffer += chunk
        if len(buffer) > limit_bytes:
            raise _make_too_large_error(limit_bytes)
        body = bytes(buffer)
    # Falcon treats a chunked body as complete when the connection is lost.
    if get_disconnect_check(request)() if declared_bytes is None else len(body) < declared_bytes:
        raise InvalidInputError("the body is truncated: the connection closed before its end")
    return body


def _make_too_large_error(limit_bytes: int) -> TooLargeError:
    size = f"{limit_bytes // 2**20} MiB" if limit_bytes >= 2**20 else f"{limit_bytes // 2**10} KiB"
    return TooLargeError(
        f"the body is over the limit of {size}", details={"limitBytes": limit_bytes}
    )


def check_comma_count(document: bytes, limit: int) -> None:
    """Raise `TooLargeError` if `document` has more than `limit` commas.

    This bounds the item count before decoding: a list's `max_length` is checked only at its end,
    and a 2-byte item takes 50 bytes in memory.
    """
    if document.count(b",") > limit:
        raise TooLargeError(
            f"the JSON has too many items: it may have {limit:,} commas at most",
            details={"limit": limit},
        )


def make_json_decoder[T](
    target_type: type[T], max_commas: int = MAX_COMMAS
) -> Callable[[bytes | msgspec.Raw], T]:
    """Return a function that decodes JSON to `target_type`, or raises `InvalidInputError`."""
    decode_json = msgspec.json.Decoder(target_type, float_hook=Decimal).decode

    def decode_body(body: bytes | msgspec.Raw) -> T:
        if len(body) > max_commas:
            check_comma_count(bytes(body), max_commas)
        try:
            return decode_json(body or b"{}")
        except msgspec.ValidationError as error:
            raise convert_validation_error(error, target_type) from None
        except (msgspec.DecodeError, UnicodeDecodeError, ArithmeticError) as error:
            raise InvalidInputError(f"the body is not valid JSON in UTF-8: {error}") from None
        except RecursionError:
            raise InvalidInputError("the body is nested too deeply") from None

    return decode_body


def convert_string_values[T](values: Mapping[str, Any], target_type: type[T]) -> T:
    """Convert string `values`, such as query parameters, to `target_type`."""
    return convert_input(values, target_type, strict=False)
