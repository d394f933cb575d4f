"""Logs: one JSON object a line on standard error, with secrets redacted."""

import asyncio
import logging
import re
import select
import sys
from contextvars import ContextVar
from datetime import UTC, datetime
from typing import Any

import msgspec

REDACTED = "[REDACTED]"
_SENSITIVE = "password|token|secret|authorization"
_SENSITIVE_NAME = re.compile(_SENSITIVE, re.IGNORECASE)
_SENSITIVE_TEXT = re.compile(
    rf"""
      (?P<label>(?:{_SENSITIVE})\w*["']?\s*[=:]\s*)(?:"[^"]*"|'[^']*'|(?:Bearer\s+)?[^\s,&]+)
    | (?P<user>://[^/:@\s]*:)[^@\s]+(?=@)
    | \beyJ[\w-]+\.[\w-]+\.[\w-]*
    | \bcf_[\w-]{{20,}}
    | \bwhsec_[\w+/=]+
    """,
    re.IGNORECASE | re.VERBOSE,
)

request: ContextVar[tuple[str | None, str | None]] = ContextVar("request", default=(None, None))
"""The request id and user id to include in each log line."""

_encode = msgspec.json.Encoder(enc_hook=repr).encode


def redact(value: Any) -> Any:
    """Replace the sensitive text and dictionary values in `value` with `REDACTED`."""
    if isinstance(value, str):
        return _SENSITIVE_TEXT.sub(lambda m: (m["label"] or m["user"] or "") + REDACTED, value)
    if isinstance(value, dict):
        return {k: REDACTED if _SENSITIVE_NAME.search(k) else redact(v) for k, v in value.items()}
    return value


def _encode_line(level: str, message: str, fields: dict[str, Any]) -> bytes:
    """Encode a JSON log line with the time, request id and user id. Redact nothing."""
    request_id, user_id = request.get()
    return _encode(
        {
            "timestamp": datetime.now(UTC),
            "level": level,
            "message": message,
            "requestId": request_id,
            "userId": user_id,
            **fields,
        }
    )


class JsonFormatter(logging.Formatter):
    """Further fields are passed as `extra={"fields": {...}}`."""

    def format(self, record: logging.LogRecord) -> str:
        fields = {"logger": record.name, **getattr(record, "fields", {})}
        if record.exc_info:
            fields["error"] = self.formatException(record.exc_info)
        return _encode_line(
            record.levelname.lower(), redact(record.getMessage()), redact(fields)
        ).decode()


def configure(level: str) -> None:
    """Send all log records at `level` or above, and warnings, to stderr as JSON."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    logging.captureWarnings(True)


class AccessLog:
    """A line for each request, written once per event loop iteration.

    The `logging` module would cost a fifth of a transfer. Nothing here needs redacting: a line
    holds the route's template, and no URL, header or body.
    """

    def __init__(self) -> None:
        self._enabled = logging.getLogger().isEnabledFor(logging.INFO)
        self._pending = bytearray()

    def write(self, method: str, route: str | None, status: int, duration_s: float) -> None:
        """Buffer a request's log line until the next event loop iteration, if INFO is enabled."""
        if not self._enabled:
            return
        fields = {
            "method": method,
            "route": route,
            "status": status,
            "durationUs": int(duration_s * 1e6),
        }
        line = _encode_line("info", "request", fields)
        if not self._pending:
            asyncio.get_running_loop().call_soon(self._flush)
        elif len(self._pending) + len(line) >= select.PIPE_BUF:
            self._flush()  # A longer write to a pipe may be mixed with another process's.
        self._pending += line + b"\n"

    def _flush(self) -> None:
        pending, self._pending = self._pending, bytearray()
        sys.stderr.buffer.write(pending)
        sys.stderr.buffer.flush()
