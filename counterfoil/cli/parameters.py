"""Shared CLI options, validated by the same rules as the API's fields."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import msgspec

from counterfoil.commands import fields
from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.model import Time
from counterfoil.domain.time import parse_iso_timestamp
from counterfoil.domain.user import check_password_length

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
export_directory_argument = click.argument(
    "export_directory",
    metavar="[DIR]",
    required=False,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)


def make_validator(
    field_type: Any, normalise: Callable[[str], str] = str.strip
) -> Callable[[str], str]:
    """Return a click type that validates a string as `field_type`, then applies `normalise`."""

    def parse_value(raw_value: str) -> str:
        return normalise(msgspec.convert(raw_value.strip(), field_type))

    return parse_value


reason_option = click.option(
    "--reason", type=make_validator(fields.Text), help="Why, for the audit log."
)
password_stdin_option = click.option(
    "--password-stdin", is_flag=True, help="Read their password from standard input."
)


def read_new_password(from_stdin: bool) -> str:
    """Read a password from stdin or a confirmed prompt, and check its length."""
    password: str
    if from_stdin:
        password = sys.stdin.readline().rstrip("\r\n")
    else:
        password = click.prompt("Password", hide_input=True, confirmation_prompt=True)
    check_password_length(password)
    return password


def parse_timestamp(raw_value: str) -> Time:
    try:
        return parse_iso_timestamp(raw_value, "a time")
    except InvalidInputError as error:
        raise click.BadParameter(str(error)) from None


def parse_position_or_timestamp(raw_value: str) -> int | Time:
    return int(raw_value) if raw_value.isdecimal() else parse_timestamp(raw_value)
