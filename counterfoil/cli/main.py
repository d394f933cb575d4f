"""The `counterfoil` command."""

import gc
import os
from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

import click

from counterfoil.cli import termination
lazy from counterfoil.audit.note import VerificationError
lazy from counterfoil.audit.record import LogIntegrityError
lazy from counterfoil.bootstrap import load_features
lazy from counterfoil.domain.errors import DomainError
lazy from counterfoil.infra.embedded import EmbeddedError
lazy from counterfoil.infra.settings import BadSetting, read_features_setting
lazy from counterfoil.infra.store.postgres import DATABASE_ERRORS, describe_failure, is_transient

_CORE_COMMANDS = {
    "serve": "serve:serve",
    "worker": "serve:worker",
    "status": "status:status",
    "retry": "status:retry",
    "clock": "clock:clock",
    "database-url": "ledger:database_url",
    "demo": "demo:demo",
    "apply": "apply:apply",
    "keys": "keys:keys",
    "users": "users:users",
    "assets": "policies:assets",
    "wallets": "policies:wallets",
    "projections": "projections:projections",
    "snapshots": "snapshots:snapshots",
    "report": "reports:report",
    "audit": "audit:audit",
    "files": "hosts:files",
    "migrate": "migrate:migrate",
    "backup": "backup:backup",
    "restore": "backup:restore_backup",
    "resume": "backup:resume",
}
"""Command name to `module:attribute` in this package. Only the invoked command is imported."""


class _ConfigurationError(click.ClickException):
    exit_code = 2


def _get_feature_commands() -> dict[str, Callable[[], click.Command]]:
    """Return command loaders by name. If the features setting is invalid, use the defaults."""
    try:
        features = load_features(read_features_setting(os.environ))
    except BadSetting:  # A command that reads the settings reports it. `--help` must still work.
        features = load_features(None)
    return dict(features.collect(lambda feature: feature.cli_commands.items()))


class _LazyGroup(click.Group):
    """Import subcommands lazily, and convert expected exceptions to CLI error messages."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted({*_CORE_COMMANDS, *(name.split()[0] for name in _get_feature_commands())})

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        """Import `cmd_name` and attach the features' subcommands. Return None if unknown."""
        feature_commands = _get_feature_commands()
        if target := _CORE_COMMANDS.get(cmd_name):
            command: click.Command = resolve_name(f"counterfoil.cli.{target}")
        elif cmd_name in feature_commands:
            command = feature_commands[cmd_name]()
        else:
            return None
        for name, load_command in feature_commands.items():
            group_name, _, subcommand_name = name.partition(" ")
            if subcommand_name and group_name == cmd_name and isinstance(command, click.Group):
                command.add_command(load_command(), subcommand_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        """Run the command, unwinding on a signal. Convert expected errors to `ClickException`."""
        try:
            with termination.unwind_on_termination():
                return super().invoke(ctx)
        except BadSetting as error:
            raise _ConfigurationError(str(error)) from None
        except (DomainError, EmbeddedError, LogIntegrityError, VerificationError) as error:
            raise click.ClickException(str(error)) from None
        except BrokenPipeError:
            raise
        except OSError as error:
            raise click.ClickException(str(error)) from None
        except DATABASE_ERRORS as error:
            detail = f": {error}" if is_transient(error) else ""
            raise click.ClickException(describe_failure(error) + detail) from None


@click.group(cls=_LazyGroup)
@click.version_option(package_name="counterfoil")
def main() -> None:
    """A double-entry ledger on Postgres whose books can be proved."""
    gc.freeze()  # Otherwise the GC traverses every imported object, and again at exit.
