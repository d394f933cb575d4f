"""The text that a page shows for an API error, built from its `code`, `field` and `details`."""

import re
from collections.abc import Callable, Iterable

from counterfoil.http.pages.client import ApiError

_CONSTRAINT_TEMPLATES = {
    "required": "must be filled in",
    "minLength": "must be filled in",
    "maxLength": "can have {limit} characters at most",
    "minItems": "must have at least {limit} items",
    "maxItems": "can have {limit} items at most",
    "minimum": "must be at least {limit}",
    "maximum": "can be {limit} at most",
    "pattern": "must be {expected}",
    "enum": "must be one of the choices",
}
"""By `details.constraint`. Each follows the label of the field."""

_CAUSE_TEMPLATES = {
    "nameRequired": "give a first name, a last name or both",
    "superAdminRequired": "only a super admin can {action}",
}
"""By `details.cause`."""


type ErrorTextSelector = Callable[[ApiError], str | None]
"""Returns a format string over the error's `details` and `label`, or None for an unknown error."""


def format_error(
    error: ApiError, label: str = "", selectors: Iterable[ErrorTextSelector] = ()
) -> str:
    """Return the text for `error`, whose field is called `label`. The default is its message."""
    values = error.details | {"label": label or _format_field_name(error.field or "this")}
    for key in values:
        if key.lower().endswith("status"):
            values[key] = str(values[key]).lower().replace("_", " ")
    for select_text in (*selectors, _select_core_text):
        if template := select_text(error):
            return template.format_map(values)
    return str(error)


def _select_core_text(error: ApiError) -> str | None:
    """Return the format string for `error`, or None if the core has no text for it."""
    match error.code, error.details:
        case _ if error.faults:
            return (
                "the file has mistakes, which are listed below. Where one asks for an option,"
                " give it under “How the file is written”"
            )
        case _, {"cause": cause}:
            return _CAUSE_TEMPLATES.get(cause)
        case _, {"constraint": constraint}:
            return "{label} " + _CONSTRAINT_TEMPLATES.get(constraint, "is not valid")
        case _, {"reason": _}:
            return "{label} {reason}"
        case "INVALID_STATE", {"resource": _, "status": _}:
            return "this {resource} is already {status}"
        case "ALREADY_EXISTS", {"resource": "approval"}:
            return "the same request is already waiting for approval"
        case "FORBIDDEN", {"roles": _}:
            return "this is not open to your role"
        case "TOTP_SETUP_REQUIRED", _:
            return "an administrator must first set up two-factor login"
    return None


def _format_field_name(path: str) -> str:
    """Return the last name in `path` as words: `items[0].firstName` gives `first name`."""
    return re.sub("(?=[A-Z])", " ", path.rpartition(".")[2]).lower()
