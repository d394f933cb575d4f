"""`counterfoil chains`: on-chain custody operations."""

from pathlib import Path
from uuid import UUID

import click

from counterfoil.cli import environment, hosts, output, parameters
from counterfoil.container import AsyncContainer
from counterfoil.features.chains import install_tron
from counterfoil.features.custody.commands.deposits import RecoverDeposit
from counterfoil.features.custody.domain.deposit import Deposit
from counterfoil.features.custody.infra.custody_key import register_reencryption_key
from counterfoil.features.custody.infra.reencryption import reencrypt_keys
from counterfoil.features.custody.queries import CustodyQueries
from counterfoil.features.custody.tasks.holdings import reconcile_holdings
from counterfoil.features.custody.tasks.listener import ChainListener
from counterfoil.features.custody.tasks.service import Custody
from counterfoil.features.custody.views.deposits import DepositView
from counterfoil.infra.hosts.presence import fetch_server_ids, lock_startup

_BLOCK_NUMBER = click.IntRange(1, 2**63 - 1)


@click.group()
def chains() -> None:
    """Manage the chains that deposits come from."""


@chains.command("install-tron")
def install_tron_extra() -> None:
    """Install the extra `tron`. It compiles coincurve, so it needs a C compiler."""
    install_tron()
    click.echo("Installed the extra `tron`.")


@chains.command()
@click.argument("chain")
@click.option(
    "--from", "first_block", type=_BLOCK_NUMBER, required=True, help="The first block to read."
)
@click.option(
    "--to", "last_block", type=_BLOCK_NUMBER, help="The last. By default, the newest final block."
)
def rescan(chain: str, first_block: int, last_block: int | None) -> None:
    """Read blocks again, and credit the deposits that were missed. None is credited twice."""
    deposit_count, new_count = environment.run_on_ledger(
        lambda engine: ChainListener(engine.get(Custody), chain).rescan(first_block, last_block)
    )
    click.echo(f"Deposits found: {deposit_count:,}. New: {new_count:,}.")


@chains.command()
@click.argument("chain")
@click.option(
    "--from", "first_block", type=_BLOCK_NUMBER, required=True, help="A block before the fork."
)
def resume(chain: str, first_block: int) -> None:
    """Go on with a chain that a deep reorganisation has halted, and list the deposits it lost."""

    async def resume_listener(engine: AsyncContainer) -> list[DepositView]:
        orphaned_deposits = await ChainListener(engine.get(Custody), chain).resume(first_block)
        queries = engine.get(CustodyQueries)
        return [await queries.fetch_deposit_view(deposit) for deposit in orphaned_deposits]

    orphaned_deposits = environment.run_on_ledger(resume_listener)
    click.echo(
        f"{chain} goes on from block {first_block}."
        f" Deposits no longer on it: {len(orphaned_deposits):,}."
    )
    if orphaned_deposits:
        output.print_table(
            ["Deposit", "User", "Amount>", "Currency", "Transaction"],
            [
                [view.id, view.user_id, view.amount, view.currency, view.transaction]
                for view in orphaned_deposits
            ],
        )


@chains.command("recover")
@click.argument("deposit_id", type=click.UUID)
def recover_deposit(deposit_id: UUID) -> None:
    """Sweep a diverted deposit, and credited tokens left at its address, to the hot wallet."""
    deposit = environment.execute_as_operator(RecoverDeposit(deposit=str(deposit_id))).state(
        Deposit
    )
    click.echo(f"A server will sweep the {deposit.asset} at {deposit.arrival.receiver}.")


@chains.command("reencrypt")
@click.option(
    "--old-key-file",
    "old_key_path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The previous key file, if the settings no longer name it.",
)
def reencrypt_address_keys(old_key_path: Path | None) -> None:
    """Encrypt every address's key under the configured custody key. Safe to run again."""
    with (
        environment.open_existing_ledger() as settings,
        hosts.connect_database(settings) as connection,
    ):
        with lock_startup(connection):
            may_replace = not fetch_server_ids(connection)
            register_reencryption_key(connection, settings, old_key_path, may_replace=may_replace)
        report = reencrypt_keys(connection, settings, old_key_path)
    for error_message in report.errors:
        click.echo(error_message, err=True)
    click.echo(
        f"Re-encrypted: {report.reencrypted_count:,}. Already current: {report.unchanged_count:,}."
        f" Failed: {len(report.errors):,}."
    )
    if report.errors:
        raise SystemExit(1)


@chains.command()
@parameters.json_option
def reconcile(as_json: bool) -> None:
    """Compare what our addresses hold of each token and coin with the books. Exits 1 if unequal."""
    with environment.open_existing_ledger() as settings:
        hosts.check_shared_resources(settings)  # It may create the hot and funding addresses.
        environment.catch_up_projections(settings)
        report = environment.run_with_container(
            settings, lambda engine: reconcile_holdings(engine.get(Custody))
        )
    if as_json:
        output.print_json(report)
    else:
        token_columns = "hot", "cold", "unswept", "ledger", "arriving", "leaving", "difference"
        output.print_table(
            ["Token", *(f"{name.title()}>" for name in token_columns)],
            [
                [token.currency, *(getattr(token, name) for name in token_columns)]
                for token in report.tokens
            ],
        )
        click.echo()
        coin_columns = "balance", "ledger", "arriving", "leaving", "difference"
        output.print_table(
            ["Coin", *(f"{name.title()}>" for name in coin_columns)],
            [
                [coin.currency, *(getattr(coin, name) for name in coin_columns)]
                for coin in report.coins
            ],
        )
        click.echo()
        output.print_table(
            ["Tier", "Address", "Gas>", "Coin"],
            [[gas.tier, gas.address, gas.balance, gas.currency] for gas in report.gas],
        )
    if not report.reconciled:
        raise SystemExit(1)
