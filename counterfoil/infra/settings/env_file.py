"""Reads `.env`, and raises `BadSetting` for any line that would be dropped or truncated."""

import io
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import Binding, parse_stream
from dotenv.variables import Variable, parse_variables

from counterfoil.infra.settings.declared import PREFIX, BadSetting

_PATH = Path(".env")
_match_name = re.compile(r"(?:export\s+)?([A-Za-z_]\w*)\s*[=:]").match
_match_truncated_value = re.compile(r"""[^=]*=(?!\s*['"])[^#]*\s#\S""").match


def read_env_file(setting_names: Collection[str]) -> dict[str, str | None]:
    """Return the variables in `.env`. Other programs may share it, so only settings are checked."""
    text = _read_text()
    values: dict[str, str | None] = {}
    for binding in parse_stream(io.StringIO(text)):
        source = binding.original.string.lstrip()
        leading_whitespace = binding.original.string.removesuffix(source)
        line_number = binding.original.line + leading_whitespace.count("\n")
        if problem := _find_problem(binding, source, setting_names, values):
            raise BadSetting(f"{_PATH}, line {line_number}: {problem}")
        if binding.key:
            values[binding.key] = binding.value
    return dotenv_values(stream=io.StringIO(text))


def _read_text() -> str:
    """Return the text of `.env`, or an empty string if it is absent or is a virtualenv."""
    try:
        text = _PATH.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BadSetting(f"{_PATH} is not in the UTF-8 encoding: save it as UTF-8") from None
    except OSError as error:
        is_absent = isinstance(error, FileNotFoundError) and not _PATH.is_symlink()
        if is_absent or os.path.isfile(_PATH / "pyvenv.cfg"):  # noqa: PTH113 (a virtualenv)
            return ""
        raise BadSetting(f"{_PATH} cannot be read: {error.strerror}") from None
    if "\0" in text:
        raise BadSetting(f"{_PATH} contains NUL bytes, as UTF-16 does: save it as UTF-8")
    return text


def _find_problem(
    binding: Binding,
    source: str,
    setting_names: Collection[str],
    earlier_values: Mapping[str, str | None],
) -> str | None:
    """Return why `binding` is invalid, or None. Omit its value, which may be a secret."""
    name = binding.key
    if binding.error or (name and binding.value is None and name.upper().startswith(PREFIX)):
        subject = match[1] if (match := _match_name(source)) else "the line"
        return f"{subject} cannot be parsed: expected NAME=VALUE or NAME='VALUE'"
    if name is None:
        return None
    if name.upper().partition(":")[0] not in setting_names:
        return None
    if binding.value is None:
        return f"{name.partition(':')[0]} has no value: expected NAME=VALUE"
    if name not in setting_names:
        return f"expected {name.upper().partition(':')[0]}=VALUE, with the name in upper case"
    if _match_truncated_value(source):
        return f"{name} has an unquoted #: quote the value, or put a space after a comment's #"
    for atom in parse_variables(binding.value):
        if (
            isinstance(atom, Variable)
            and atom.default is None
            and atom.name not in earlier_values
            and atom.name not in os.environ
        ):
            return f"{name} has a ${{...}} reference to a variable that is not set"
    return None
