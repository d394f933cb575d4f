"""`counterfoil backup`, `restore` and `resume`."""

from pathlib import Path

import click
from msgspec.structs import replace

from counterfoil.audit.record import LogIntegrityError
from counterfoil.bootstrap import load_features, load_settings, make_sync_container
from counterfoil.cli import environment, hosts, output
from counterfoil.container import SyncContainer
from counterfoil.infra.backup import check, manifest
from counterfoil.infra.backup.restore import restore_from_backup
from counterfoil.infra.backup.take import create_backup
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.sealing.seals import SigningKeyMissingError
from counterfoil.infra.settings import BadSetting, Settings, load_secret

_SECRET_DESCRIPTION = (
    "the secret: COUNTERFOIL_SECRET, or else the file `secret` in the data directory"
)


@click.command()
@click.argument("output_directory", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
def backup(output_directory: Path) -> None:
    """Copy the ledger into a new directory. The servers may go on running."""
    with environment.open_existing_ledger() as settings, make_sync_container(settings) as container:
        hosts.check_shared_resources(settings)
        note = container.checkpoint_signer.seal_head()
        keys = container.checkpoint_signer.replay_ledger().verifier_keys
        required_keys = _describe_required_keys(settings, container, keys)
        with output.show_progress_bar(
            "Backing up", container.tail.fetch_head().position
        ) as progress:
            metadata = create_backup(
                output_directory,
                settings,
                container.tail,
                note,
                keys,
                required_keys,
                progress,
                hosts.get_lifecycle_policies(settings),
            )
    click.echo(
        f"Backed up and verified {metadata.position:,} records, up to {metadata.at},"
        f" in {output_directory}."
    )
    click.echo("It holds personal data, password hashes and encrypted keys. Keep apart from it:")
    for key in metadata.keep:
        click.echo(f"- {key}")


def _describe_required_keys(
    settings: Settings, container: SyncContainer, verifier_keys: tuple[str, ...]
) -> list[str]:
    """Describe each key that a restore needs and the backup will not hold."""
    descriptions = [_SECRET_DESCRIPTION]
    key_path = container.checkpoint_signer.safe.get_key_path(verifier_keys[-1])
    if len(verifier_keys) > 1 and not key_path.exists():  # The first derives from the secret.
        descriptions.append(
            f"the signing key: COUNTERFOIL_SIGNING_SECRET, or else the file `{key_path.name}`"
        )
    with hosts.connect_database(settings) as connection:
        for policy in hosts.get_lifecycle_policies(settings):
            descriptions += policy.describe_external_keys(connection, settings)
    return descriptions


@click.command("restore")
@click.argument(
    "backup_directory", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
def restore_backup(backup_directory: Path) -> None:
    """Verify a backup, and make its ledger again in an empty database."""
    configured_settings = load_settings()
    if (secret := load_secret(configured_settings, create=False)) is None:
        raise BadSetting(
            f"a restore needs {_SECRET_DESCRIPTION}, as it was when the backup was taken"
        )
    metadata = manifest.read_manifest(backup_directory, Keyring(secret))
    with output.show_progress_bar("Verifying", metadata.position) as progress:
        states = check.verify_backup_log(
            backup_directory,
            metadata.verifier_keys,
            progress,
            load_features(configured_settings.features).catalog,
        ).ledger_state.states
    with environment.with_servers(replace(configured_settings, secret=secret)) as (settings, _):
        with output.show_progress_bar("Restoring", metadata.position) as progress:
            restore_from_backup(
                backup_directory,
                metadata,
                states,
                settings,
                progress,
                load_features(settings.features).migration_directories,
            )
        click.echo(f"Verified and restored {metadata.position:,} records, up to {metadata.at}.")
        with (
            make_sync_container(settings) as container,
            output.show_progress_bar("Projecting", metadata.position) as report_position,
        ):
            container.projector.create_tables()
            container.projector.catch_up(metadata.position, report_position)
            try:
                container.checkpoint_signer.seal()
            except (LogIntegrityError, SigningKeyMissingError) as error:
                click.echo(f"The restored ledger cannot be signed yet: {error}", err=True)
        with hosts.connect_database(settings) as connection:
            for policy in hosts.get_lifecycle_policies(settings):
                for warning in policy.list_restore_warnings(connection, settings):
                    click.echo(warning, err=True)
    click.echo("Outside effects are paused until you run `counterfoil resume`.")


@click.command()
def resume() -> None:
    """Let outside effects go on after a restore."""
    position = environment.run_on_ledger(lambda engine: engine.effects.resume())
    if position is None:
        click.echo("Outside effects were not paused.")
    else:
        click.echo(f"Resumed outside effects, paused since the restore to record {position:,}.")
