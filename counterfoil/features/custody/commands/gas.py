"""Books the native coin that was sent to our addresses, from which network fees are paid."""

from counterfoil.commands.accounting.wallets import get_or_open_system_wallet
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.errors import ConflictError
from counterfoil.domain.money import Unit
from counterfoil.domain.transfer import Kind, build_transfer
from counterfoil.domain.wallet import LimitSet, Wallet, WalletType, format_wallet_alias
from counterfoil.features.custody.commands.wallets import get_or_open_custody_wallet


def format_gas_equity_name(coin_code: str) -> str:
    return f"equity:gas:{coin_code.lower()}"


def fund_fee(unit_of_work: UnitOfWork, chain: str, coin: Unit, fee_minor: int) -> Wallet:
    """Return the custody wallet of `coin`, with a balance of at least `fee_minor`.

    A fee that the chain has charged proves that the coin was there, booked or not.
    """
    custody = get_or_open_custody_wallet(unit_of_work, chain, coin)
    if custody.balance_minor < fee_minor:
        _post_funding(unit_of_work, custody, fee_minor - custody.balance_minor)
    return unit_of_work.get(Wallet, custody.id)


def _post_funding(unit_of_work: UnitOfWork, custody: Wallet, amount_minor: int) -> None:
    """Post `amount_minor` from gas equity to `custody`, and restore its overdraft limit of 0."""
    name = format_gas_equity_name(custody.asset)
    equity = get_or_open_system_wallet(unit_of_work, name, custody.asset, WalletType.EQUITY)
    legs = [(custody, -amount_minor), (equity, amount_minor)]
    unit_of_work.start(build_transfer(unit_of_work, Kind.JOURNAL, legs, "gas funding", done=True))
    # An earlier version removed the overdraft limit when a fee exceeded the balance.
    if (
        custody.overdraft_minor is None
        and unit_of_work.get(Wallet, custody.id).available_minor >= 0
    ):
        unit_of_work.record(custody.id, LimitSet("0"))


class BookGasFunding(Command):
    chain: str
    coin: Unit
    amount_minor: int
    expected_equity_minor: int
    """The equity wallet's balance when `amount_minor` was computed, so that it is booked once."""

    def decide(self, unit_of_work: UnitOfWork) -> None:
        name = format_gas_equity_name(self.coin.code)
        equity = unit_of_work.find(Wallet, format_wallet_alias(name))
        if (equity.balance_minor if equity else 0) != self.expected_equity_minor:
            raise ConflictError(f"the balance of {name} is no longer {self.expected_equity_minor}")
        _post_funding(
            unit_of_work,
            get_or_open_custody_wallet(unit_of_work, self.chain, self.coin),
            self.amount_minor,
        )
