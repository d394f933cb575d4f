"""Conversion of untyped input to typed structs. A failure is an error that names the `field`."""

import re
from typing import Any

import msgspec
from msgspec import inspect

from counterfoil.commands.fields import PATTERN_NAMES
from counterfoil.domain.errors import DomainError, InvalidInputError, join_path

MAX_MESSAGE_LENGTH = 300

# msgspec reports the path and the violated constraint only as text.
_MESSAGE = re.compile(r"(.*?)(?: - at `(?:key` in `)?\$\.?([^`]*)`)?", re.DOTALL)
_OBJECT_FIELD = re.compile(r"Object (missing required|contains unknown) field `(.*)`", re.DOTALL)
_PATH_STEP = re.compile(r"\[[^]]*]|[^.[]+")
_BOUND = re.compile(r"Expected `(str|array|object|int)`(?: of length)? ([<>]=) (-?\d+)")
_BOUND_CONSTRAINTS = {
    "str": {">=": "minLength", "<=": "maxLength"},
    "array": {">=": "minItems", "<=": "maxItems"},
    "object": {">=": "minItems", "<=": "maxItems"},
    "int": {">=": "minimum", "<=": "maximum"},
}


def convert_input[T](value: object, target_type: type[T], *, strict: bool = True) -> T:
    """Convert `value` to `target_type`. Unless `strict`, parse numbers and booleans from text."""
    try:
        return msgspec.convert(value, target_type, strict=strict)
    except msgspec.ValidationError as error:
        raise convert_validation_error(error, target_type) from None


def convert_validation_error(
    error: msgspec.ValidationError, target_type: object = Any
) -> InvalidInputError:
    """Return `error` with its `field` and `details`, also if `__post_init__` caused it.

    With `target_type`, the message for an invalid enum value lists the valid ones.
    """
    match = _MESSAGE.fullmatch(str(error))
    assert match is not None
    message, path = match[1], match[2] or ""
    field, details = None, {}
    if isinstance(cause := error.__cause__, DomainError):
        field, details = cause.field, cause.details
    elif cause is None:
        message, field, details = _parse_constraint(message)
        if details["constraint"] == "enum":
            steps = _PATH_STEP.findall(path)
            if choices := _list_choices(inspect.type_info(target_type), steps):
                message = f"{message[:100]}, expected one of {', '.join(choices)}"
    # msgspec writes every key of a mapping as `[...]`, so the mapping is the field.
    full_path = join_path(path, field).partition("[...]")[0]
    return InvalidInputError(
        (f"{path}: {message}" if path else message)[:MAX_MESSAGE_LENGTH],
        field=full_path[:MAX_MESSAGE_LENGTH] or None,
        details=details,
    )


def _list_choices(type_info: inspect.Type, steps: list[str]) -> list[str]:
    """Return the values of the enum or literal that the path `steps` leads to, if any."""
    match type_info, steps:
        case inspect.Metadata(type=inner), _:
            return _list_choices(inner, steps)
        case inspect.UnionType(types=members), _:
            return [choice for member in members for choice in _list_choices(member, steps)]
        case inspect.EnumType(cls=enum_type), []:
            return [str(member.value) for member in enum_type]
        case inspect.LiteralType(values=values), []:
            return list(map(str, values))
        case inspect.CollectionType(item_type=inner) | inspect.DictType(value_type=inner), [
            _,
            *rest,
        ]:
            return _list_choices(inner, rest)
        case inspect.StructType(fields=fields), [name, *rest]:
            for field in fields:
                if field.encode_name == name:
                    return _list_choices(field.type, rest)
    return []


def _parse_constraint(message: str) -> tuple[str, str | None, dict[str, Any]]:
    """Return the readable form of msgspec's `message`, the field that it names, and its details."""
    if match := _OBJECT_FIELD.fullmatch(message):
        constraint = "required" if match[1] == "missing required" else "unknown"
        return message, match[2], {"constraint": constraint}
    if match := _BOUND.fullmatch(message):
        constraint = _BOUND_CONSTRAINTS[match[1]][match[2]]
        return message, None, {"constraint": constraint, "limit": int(match[3])}
    for pattern, name in PATTERN_NAMES.items():
        if message == f"Expected `str` matching regex {pattern!r}":
            return f"Expected {name}", None, {"constraint": "pattern", "expected": name}
    is_enum = message.startswith("Invalid enum value")
    return message, None, {"constraint": "enum" if is_enum else "type"}
