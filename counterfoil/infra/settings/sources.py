"""Sources of a setting's value other than the environment: files and AWS Secrets Manager."""

import json
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

lazy import boto3
lazy from botocore.config import Config
lazy from botocore.exceptions import BotoCoreError, ClientError


class UnreadableSourceError(Exception):
    """A source cannot be read. The message never contains the value."""


def check_aws_installed() -> None:
    if not find_spec("boto3"):
        raise UnreadableSourceError("it needs boto3: pip install 'counterfoil[aws]'")


def _read_file(path: str) -> str:
    """Return the stripped UTF-8 text of `path`, or raise `UnreadableSourceError`."""
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig").strip()
    except OSError as error:
        raise UnreadableSourceError(error.strerror) from None
    except UnicodeDecodeError:
        raise UnreadableSourceError("the file is not UTF-8 text") from None


def _fetch_aws_secret(reference: str) -> str:
    """Fetch the secret `reference`: a name or ARN, with an optional `#key` into its JSON."""
    check_aws_installed()
    name, _, key = reference.partition("#")
    client_config = Config(connect_timeout=5, read_timeout=10, retries={"mode": "standard"})
    try:
        client = boto3.Session().client("secretsmanager", config=client_config)
        text = client.get_secret_value(SecretId=name).get("SecretString", "")
    except (BotoCoreError, ClientError) as error:
        raise UnreadableSourceError(str(error)) from None
    if not key:
        return text.strip()
    try:
        value = json.loads(text)[key]
    except ValueError, KeyError, TypeError:
        raise UnreadableSourceError(f"the secret is not a JSON object with the key {key}") from None
    return value if isinstance(value, str) else json.dumps(value)


SOURCES: dict[str, Callable[[str], str]] = {"_FILE": _read_file, "_AWS": _fetch_aws_secret}
"""Readers by the suffix of the setting's name, in order of precedence."""
