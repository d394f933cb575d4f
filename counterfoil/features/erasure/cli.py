"""`counterfoil users erase`."""

import click

from counterfoil.cli import environment, hosts
from counterfoil.cli.finding import find_user
from counterfoil.cli.users import user_argument
from counterfoil.container import AsyncContainer
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.features.erasure.commands import EraseUser


@click.command()
@user_argument
@click.confirmation_option(prompt="An erasure cannot be undone. Go on?")
def erase_user(user: str) -> None:
    """Erase the personal data of a user who has no funds or open obligations."""

    async def start_erasure(engine: AsyncContainer) -> str:
        user_id = (await find_user(engine, user)).id
        wallet_ids = sorted(await engine.balances.fetch_owned_wallet_ids(user_id))
        await engine.bus.execute(OPERATOR_ACTOR, EraseUser(user_id, wallet_ids))
        return user_id

    with environment.open_existing_ledger() as settings:
        hosts.check_shared_resources(settings)
        environment.catch_up_projections(settings)
        erased_id = environment.run_with_container(settings, start_erasure)
    click.echo(f"User {erased_id} is closed for good. The server's worker now deletes their data.")
