"""Parses the TOML file of `counterfoil apply`."""

import tomllib
from decimal import Decimal
from typing import Any, BinaryIO

from counterfoil.commands.accounting.chart import StoreChart
from counterfoil.commands.accounting.templates import StoreTemplate, TemplateSelector
from counterfoil.commands.validation import convert_input
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.errors import DomainError, InvalidInputError, TooLargeError
from counterfoil.domain.template import TemplateDefinition

MAX_FILE_BYTES = 8 * 2**20
MAX_TEMPLATES = 1_000


class _Document(Input):
    accounts: list[Any] | None = None
    templates: dict[str, Any] | None = None


def parse_configuration(file: BinaryIO) -> tuple[StoreChart | None, list[StoreTemplate]]:
    """Return the chart, if `file` has `accounts`, and the templates. Raise `DomainError`."""
    document = convert_input(_parse_toml(file), _Document)
    accounts, templates = document.accounts, document.templates or {}
    if accounts is None and not templates:
        raise InvalidInputError("the file has no [[accounts]] and no [templates.NAME]")
    if len(templates) > MAX_TEMPLATES:
        raise InvalidInputError.for_field("templates", f"are over the limit of {MAX_TEMPLATES}")
    chart = None if accounts is None else convert_input({"accounts": accounts}, StoreChart)
    return chart, [_parse_template(name, table) for name, table in templates.items()]


def _parse_toml(file: BinaryIO) -> dict[str, Any]:
    if len(content := file.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise TooLargeError(f"the file is over the limit of {MAX_FILE_BYTES // 2**20} MiB")
    try:
        return tomllib.loads(content.decode("utf-8-sig"), parse_float=Decimal)
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInputError(f"line {line_number} is not UTF-8: save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InvalidInputError(
            f"line {error.lineno}, column {error.colno} is not valid TOML in UTF-8: {error.msg}"
        ) from None
    except ValueError, ArithmeticError, RecursionError:
        raise InvalidInputError("a number is too large, or a value is nested too deeply") from None


def _parse_template(name: str, table: object) -> StoreTemplate:
    try:
        convert_input({"name": name}, TemplateSelector)
    except DomainError as error:
        raise error.prefix_path(f"templates.{name[:65]!r}").with_field(None) from None
    try:
        return StoreTemplate(name, convert_input(table, TemplateDefinition))
    except DomainError as error:
        raise error.prefix_path(f"templates.{name}") from None
