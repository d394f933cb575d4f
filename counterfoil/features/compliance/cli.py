"""`counterfoil sanctions`, `users kyc` and `assets kyc-threshold`."""

from pathlib import Path

import click

from counterfoil.cli import environment, output, parameters
from counterfoil.cli.policies import currency_argument, parse_threshold, update_asset
from counterfoil.cli.users import update_user, user_argument
from counterfoil.container import AsyncContainer
from counterfoil.domain.errors import NotFoundError
from counterfoil.domain.user import KycStatus
from counterfoil.features.compliance.commands.kyc import OverrideKyc, SetKycThreshold
from counterfoil.features.compliance.infra import ofac
from counterfoil.features.compliance.infra.lists import Sanctions
from counterfoil.features.compliance.tasks import load_sanctions_list, screen_all_names


@click.group()
def sanctions() -> None:
    """Load OFAC's list, and look things up in it."""


@sanctions.command("load")
@click.argument(
    "input_directory", metavar="DIR", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
def load_list(input_directory: Path) -> None:
    """Replace the list with sdn.csv, alt.csv and sdn_comments.csv, and screen every user."""
    entries = ofac.read_sdn_list(input_directory)
    name_count = sum(len(entry.names) for entry in entries)
    address_count = sum(len(entry.addresses) for entry in entries)

    async def load_and_screen(engine: AsyncContainer) -> None:
        is_changed = await engine.inject(load_sanctions_list)(entries)
        status_text = "Loaded" if is_changed else "Already in force"
        click.echo(
            f"{status_text}. Entries: {len(entries):,},"
            f" names: {name_count:,}, addresses: {address_count:,}"
        )
        click.echo(f"Every user is screened. New hits: {await engine.inject(screen_all_names)():,}")

    environment.run_on_ledger(load_and_screen)


@sanctions.command("check")
@click.argument("text", metavar="NAME_OR_ADDRESS")
def print_matches(text: str) -> None:
    """Show the entries that a name or a chain address matches. It blocks nobody."""

    async def find_matches(engine: AsyncContainer) -> list[tuple[int, str, str, int]]:
        lists = engine.get(Sanctions)
        if await lists.get_active_list() is None:
            raise NotFoundError("there is no list: run `counterfoil sanctions load`")
        if entry := await lists.find_entry_by_address(text):
            return [(entry.number, entry.names[0], entry.programs, 100)]
        _, (matches,) = await lists.match_names([text])
        return [(match.entry, match.listed_name, match.programs, match.score) for match in matches]

    rows = environment.run_on_ledger(find_matches)
    if rows:
        output.print_table(["Entry>", "Listed name", "Programs", "Score>"], rows)
    else:
        click.echo("Nothing on the list matches.")


@click.command()
@user_argument
@click.argument("status", type=click.Choice(KycStatus, case_sensitive=False), metavar="STATUS")
@parameters.reason_option
def set_kyc_status(user: str, status: KycStatus, reason: str | None) -> None:
    """Set a user's KYC status: NOT_STARTED, PENDING, VERIFIED or REJECTED."""
    update_user(user, lambda user_state: OverrideKyc(user_state.id, status, reason=reason))


@click.command()
@currency_argument
@click.argument("amount")
@parameters.reason_option
def set_kyc_threshold(currency: str, amount: str, reason: str | None) -> None:
    """Set the most that an unverified user may pay in 30 days: an amount, or "none"."""
    update_asset(SetKycThreshold(currency, parse_threshold(amount), reason=reason))
