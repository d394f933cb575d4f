"""`counterfoil assets` and `wallets`: set policies without a second administrator's approval."""

from collections.abc import Callable
from decimal import Decimal

import click
import msgspec

from counterfoil.cli import environment, output, parameters
from counterfoil.cli.finding import find_wallet
from counterfoil.commands import fields
from counterfoil.commands.accounting.assets import RegisterAsset, SetThreshold
from counterfoil.commands.accounting.fees import FeeTerms, SetFee
from counterfoil.commands.accounting.wallets import SetFrozen, SetLimit, parse_limit
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.container import AsyncContainer
from counterfoil.domain.asset import BASIS_POINTS, Asset
from counterfoil.domain.model import Id
from counterfoil.domain.money import MAX_DECIMALS
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.domain.wallet import Wallet
from counterfoil.queries.wallets import WalletQueries
from counterfoil.views.wallets import WalletView
lazy from counterfoil.http.routes.assets import build_asset_policy

currency_argument = click.argument(
    "currency", type=parameters.make_validator(fields.Currency, fields.currency)
)
_wallet_argument = click.argument("wallet", type=parameters.make_validator(fields.Name))


def _parse_amount(raw_value: str) -> Decimal:
    return msgspec.convert(raw_value.strip(), Decimal)


def parse_threshold(raw_value: str) -> Decimal | None:
    """Parse the AMOUNT argument. Return None for "none", which removes the threshold."""
    try:
        return None if raw_value.strip().lower() == "none" else _parse_amount(raw_value)
    except ValueError:
        raise click.BadParameter('give an amount or "none"', param_hint="AMOUNT") from None


@click.group()
def assets() -> None:
    """Register assets, and set their fees and thresholds, with no approval."""


@assets.command()
@currency_argument
@click.option(
    "--decimals", required=True, type=click.IntRange(0, MAX_DECIMALS), help="They never change."
)
@click.option(
    "--chain",
    type=parameters.make_validator(fields.Chain),
    metavar="NAME",
    help="Where a token lives.",
)
def register(currency: str, decimals: int, chain: str | None) -> None:
    """Register an asset that is not in ISO 4217."""
    update_asset(RegisterAsset(currency, decimals, chain))


@assets.command()
@currency_argument
@click.option(
    "--flat", default="0", type=_parse_amount, metavar="AMOUNT", help="On every transfer."
)
@click.option(
    "--basis-points", default=0, type=click.IntRange(0, BASIS_POINTS), help="Of the amount."
)
@click.option(
    "--wallet-id",
    type=parameters.make_validator(fields.Name),
    help="The name or id of the fee wallet.",
)
@parameters.reason_option
def fee(
    currency: str, flat: Decimal, basis_points: int, wallet_id: Id | None, reason: str | None
) -> None:
    """Replace the fee on transfers. A part that is left out is zero."""
    update_asset(SetFee(currency, FeeTerms(flat, basis_points, wallet_id), reason=reason))


@assets.command()
@currency_argument
@click.argument("amount")
@parameters.reason_option
def threshold(currency: str, amount: str, reason: str | None) -> None:
    """Set the most that one administrator may reverse alone: an amount, or "none"."""
    update_asset(SetThreshold(currency, parse_threshold(amount), reason=reason))


@click.group()
def wallets() -> None:
    """Freeze wallets and set their limits, with no approval. WALLET is a name or an id."""


@wallets.command()
@_wallet_argument
@parameters.reason_option
def freeze(wallet: str, reason: str | None) -> None:
    """Let no money enter or leave a wallet."""
    _update_wallet(wallet, lambda wallet_id: SetFrozen(wallet_id, True, reason))


@wallets.command()
@_wallet_argument
@parameters.reason_option
def unfreeze(wallet: str, reason: str | None) -> None:
    """Let a frozen wallet's money move again."""
    _update_wallet(wallet, lambda wallet_id: SetFrozen(wallet_id, False, reason))


@wallets.command()
@_wallet_argument
@click.argument("amount", type=parse_limit)
@parameters.reason_option
def limit(wallet: str, amount: Decimal | str, reason: str | None) -> None:
    """Set how far below zero a wallet may go: an amount, or "unlimited"."""
    _update_wallet(wallet, lambda wallet_id: SetLimit(wallet_id, amount, reason=reason))


def update_asset(command: Command) -> None:
    """Execute `command` and print the asset's resulting policy."""
    result = environment.execute_as_operator(command)
    view = build_asset_policy(result.state(Asset))
    fee_text = f"{view.fee.flat} + {view.fee.basis_points} bp" if view.fee else "none"
    row = view.code, view.decimals, fee_text, view.threshold or "none", view.kyc_threshold or "none"
    output.print_table(["Asset", "Decimals>", "Fee", "Threshold>", "KYC above>"], [row])


def _update_wallet(id_or_name: str, build_command: Callable[[Id], Command]) -> None:
    """Execute `build_command(wallet_id)` and print the wallet's resulting state."""

    async def execute_command(engine: AsyncContainer) -> WalletView:
        wallet = await find_wallet(engine, id_or_name)
        result = await engine.bus.execute(OPERATOR_ACTOR, build_command(wallet.id))
        return await engine.get(WalletQueries).fetch_view(result.state(Wallet))

    view = environment.run_on_ledger(execute_command)
    row = view.name, view.status, view.balance, view.overdraft_limit
    output.print_table(["Wallet", "Status", "Balance>", "Overdraft limit>"], [row])
