"""Service keys."""

import click

from counterfoil.cli import environment, output, parameters
from counterfoil.commands import fields
from counterfoil.commands.principals.services import (
    IssueKey,
    RevokeKey,
    build_key_limits,
    generate_api_key,
    hash_api_key,
)
from counterfoil.container import AsyncContainer
from counterfoil.domain.service import DEFAULT_SCOPES, Scope, Service, format_service_alias
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.views.keys import build_key_views


@click.group()
def keys() -> None:
    """Issue, list and revoke service keys."""


@keys.command("create")
@click.option(
    "--name", required=True, type=parameters.make_validator(fields.Name), help="Its account."
)
@click.option(
    "--scope",
    "scopes",
    multiple=True,
    type=click.Choice(Scope, case_sensitive=False),
    help="May be repeated. By default read, write and audit, but not close.",
)
@click.option(
    "--prefix",
    type=parameters.make_validator(fields.Name),
    help="Confine it to wallets under this name.",
)
@click.option("--expires", type=parameters.parse_timestamp, help="A time, or its last day in UTC.")
@click.option(
    "--template",
    "templates",
    multiple=True,
    type=parameters.make_validator(fields.TemplateName),
    help="Let it write only from this template. May be repeated.",
)
def create_key(
    name: str,
    scopes: tuple[Scope, ...],
    prefix: str | None,
    expires: str | None,
    templates: tuple[str, ...],
) -> None:
    """Print a new key for the service account NAME. It is shown only this once."""
    try:
        limits = build_key_limits(scopes or DEFAULT_SCOPES, prefix, expires, templates)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--prefix") from None

    async def issue_key(engine: AsyncContainer) -> str:
        key = generate_api_key(engine.keyring)
        await engine.bus.execute(
            OPERATOR_ACTOR, IssueKey(name, hash_api_key(engine.keyring, key), limits=limits)
        )
        return key

    click.echo(environment.run_on_ledger(issue_key))


@keys.command("list")
@parameters.json_option
def list_keys(as_json: bool) -> None:
    """List the keys that have not been revoked."""
    services = environment.run_on_ledger(
        lambda engine: engine.snapshots.list_by_alias_prefix(Service, format_service_alias(""))
    )
    views = [view for _, view in sorted(build_key_views(services).items())]
    if as_json:
        output.print_json(views)
    else:
        output.print_table(
            ["Id", "Name", "Created", "Scopes", "Prefix", "Expires", "Templates"],
            [
                (
                    view.id,
                    view.name,
                    view.created_at,
                    " ".join(view.scopes),
                    view.wallet_prefix or "",
                    view.expires_at or "",
                    " ".join(view.templates or ()),
                )
                for view in views
            ],
        )


@keys.command("revoke")
@click.argument("key_id", type=click.UUID)
def revoke_key(key_id: object) -> None:
    """Revoke the key with this id, from the next request on."""
    environment.execute_as_operator(RevokeKey(str(key_id)))
    click.echo(f"Revoked key {key_id}.")
