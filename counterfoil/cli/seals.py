"""Signing keys, origins and receipts."""

from typing import BinaryIO

import click
import msgspec

from counterfoil.audit import receipt as receipts
from counterfoil.audit.checkpoint import parse_checkpoint
from counterfoil.audit.note import VerificationError, parse_key
from counterfoil.bootstrap import make_sync_container
from counterfoil.cli import environment, output, parameters
from counterfoil.commands import fields
from counterfoil.commands.ledger import RotateKey, StartOrigin, generate_origin
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.container import SyncContainer
from counterfoil.domain.errors import AlreadyExistsError, ConflictError
from counterfoil.domain.ledger import OriginStarted
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.infra.settings import Settings
from counterfoil.views import findings


def parse_verifier_key(raw_value: str) -> str:
    """Validate and strip the value of a `--key` option."""
    try:
        parse_key(raw_value.strip())
    except VerificationError as error:
        raise ValueError(error) from None
    return raw_value.strip()


trusted_keys_option = click.option(
    "--key",
    "keys",
    required=True,
    multiple=True,
    type=parse_verifier_key,
    metavar="KEY",
    help="A verifier key that you trust. May be repeated.",
)


@click.command()
@click.option(
    "--all", "include_earlier", is_flag=True, help="Print the earlier keys too, oldest first."
)
def key(include_earlier: bool) -> None:
    """Print the key that verifies this ledger's checkpoints and receipts."""
    with (
        environment.open_existing_ledger(replays_log=False) as settings,
        make_sync_container(settings) as container,
    ):
        keys = container.checkpoint_signer.replay_ledger().verifier_keys
    click.echo("\n".join(keys) if include_earlier else keys[-1])


@click.command()
@click.argument("file", type=click.File("rb"))
@trusted_keys_option
@parameters.json_option
def receipt(file: BinaryIO, keys: tuple[str, ...], as_json: bool) -> None:
    """Verify the receipt in FILE, with no server or database."""
    try:
        loaded_receipt = receipts.parse_receipt(file.read())
        record, checkpoint = receipts.verify_receipt(loaded_receipt, keys)
        private = loaded_receipt.decode_private_fields()
    except VerificationError as error:
        if as_json:
            output.print_json({"ok": False, "reason": str(error)})
        raise click.ClickException(str(error)) from None
    if as_json:
        checkpoint_fields = {"origin": checkpoint.origin, "size": checkpoint.size}
        record_fields = {"position": record.position, "record": record, "private": private}
        output.print_json({"ok": True, **checkpoint_fields, **record_fields})
        return
    click.echo(findings.describe_verified_receipt(record, checkpoint))
    click.echo(output.escape_unprintable(f"{record.topic} {record.stream} at {record.at}"))
    _print_fields(record.data)
    if private is not None:
        private.pop("salt", None)
        _print_fields(private)
    elif record.private:
        click.echo(findings.NO_PRIVATE_PART)


def _print_fields(value: object) -> None:
    """Print `value` as escaped JSON: an untrusted description must not overwrite the result."""
    for line in msgspec.json.format(msgspec.json.encode(value)).decode().split("\n"):
        click.echo(output.escape_unprintable(line))


@click.command()
def rotate_key() -> None:
    """Sign with a new, random key from now on, and print its verifier key."""
    with environment.open_existing_ledger() as settings, make_sync_container(settings) as container:
        new_key = container.checkpoint_signer.safe.generate_key(
            container.checkpoint_signer.replay_ledger().origin
        )
        _activate_signing_key(settings, container, new_key, RotateKey(new_key))


@click.command()
@click.option(
    "--origin",
    type=parameters.make_validator(fields.Origin),
    help="The ledger's new public name. Random by default.",
)
def new_origin(origin: str | None) -> None:
    """Sign under a new name and key, after restoring an older backup.

    The log records this, and need no longer extend the checkpoints signed so far.
    """
    origin = origin or generate_origin()
    with environment.open_existing_ledger() as settings, make_sync_container(settings) as container:
        note = container.checkpoint_signer.load_checkpoint()
        last_checkpoint = parse_checkpoint(note) if note else None
        abandoned = (
            (last_checkpoint.origin, last_checkpoint.size)
            if last_checkpoint
            else (container.checkpoint_signer.replay_ledger().origin, 0)
        )
        new_key = container.checkpoint_signer.safe.generate_key(origin)
        _activate_signing_key(
            settings, container, new_key, StartOrigin(OriginStarted(origin, new_key, *abandoned))
        )


def _activate_signing_key(
    settings: Settings, container: SyncContainer, new_key: str, command: Command
) -> None:
    """Record `new_key` with `command`, print it, and sign a checkpoint with it."""
    path = container.checkpoint_signer.safe.get_key_path(new_key)
    try:
        environment.run_with_container(
            settings, lambda engine: engine.bus.execute(OPERATOR_ACTOR, command)
        )
    except (
        AlreadyExistsError,
        ConflictError,
    ):  # After any other error, the key may have been committed.
        path.unlink()
        raise
    click.echo(new_key)
    click.echo(f"Keep a copy of {path}, and give it to every host that may sign.", err=True)
    container.checkpoint_signer.seal()


COMMANDS = (key, receipt, rotate_key, new_origin)
