"""Reports error locations to Sentry. Error messages, which may contain data, are only logged."""

import logging
from traceback import walk_tb
from typing import Any

import sentry_sdk

from counterfoil.infra.telemetry import logs


def start_reporting(dsn: str) -> None:
    """Send log records of level ERROR and above to Sentry, with all integrations disabled."""
    sentry_sdk.init(dsn, default_integrations=False, auto_session_tracking=False, release="")
    logging.getLogger().addHandler(_Reporter(logging.ERROR))


class _Reporter(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("sentry_sdk"):
            return
        # Other libraries interpolate values into `record.msg`.
        is_own_logger = record.name.startswith("counterfoil.")
        event: Any = {
            "level": "fatal" if record.levelno >= logging.CRITICAL else "error",
            "logger": record.name,
            "message": str(record.msg) if is_own_logger else f"an error in {record.name}",
        }
        if request_id := logs.request.get()[0]:
            event["tags"] = {"requestId": request_id}
        if record.exc_info and (error := record.exc_info[1]):
            event["exception"] = {"values": [_describe_exception(error)]}
        sentry_sdk.capture_event(event)


def _describe_exception(error: BaseException) -> dict[str, Any]:
    """Return the type and stack frames of `error` in Sentry's format, without its message."""
    frames = [
        {
            "module": frame.f_globals.get("__name__"),
            "function": frame.f_code.co_name,
            "lineno": line,
        }
        for frame, line in walk_tb(error.__traceback__)
    ]
    return {"type": type(error).__name__, "stacktrace": {"frames": frames}}
