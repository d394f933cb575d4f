"""Storing the chart of accounts, and opening its wallets on first use."""

from counterfoil.commands import fields
from counterfoil.commands.accounting.assets import get_or_register_asset
from counterfoil.commands.accounting.wallets import get_account, open_wallet
from counterfoil.commands.write_path.unchanged import UnchangedError
from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.chart import CHART_ID, Account, Accounts, Chart, ChartStored, check_accounts
from counterfoil.domain.errors import DomainError, InvalidInputError
from counterfoil.domain.model import make_not_found_error
from counterfoil.domain.movement import UNLIMITED
from counterfoil.domain.wallet import (
    Wallet,
    get_wallet_key,
    normalize_wallet_name,
    parse_wallet_alias,
)


class StoreChart(Command):
    """Replaces the chart. With no accounts, the ledger has no chart."""

    accounts: Accounts

    def __post_init__(self) -> None:
        check_accounts(self.accounts)

    def decide(self, unit_of_work: UnitOfWork) -> None:
        """Store the chart and register its currencies. Raise `UnchangedError` if equal."""
        chart = unit_of_work.find(Chart, CHART_ID)
        if self.accounts == (chart.accounts if chart else []):
            raise UnchangedError(chart)
        for index, account in enumerate(self.accounts):
            if account.currency:
                try:
                    unit = get_or_register_asset(
                        unit_of_work, fields.currency(account.currency)
                    ).unit
                    if account.overdraft_limit not in (None, UNLIMITED):
                        unit.to_minor(account.overdraft_limit, "overdraftLimit", zero=True)
                except DomainError as error:
                    raise error.prefix_path(f"accounts[{index}]") from None
        unit_of_work.extend(CHART_ID, ChartStored(self.accounts))


def find_wallet(unit_of_work: UnitOfWork, key: str) -> Wallet | None:
    """Return the wallet at `key`, or None if the chart allows its name and it is not open yet."""
    if wallet := unit_of_work.find(Wallet, key):
        if (prefix := unit_of_work.actor.prefix) and not wallet.name.startswith(prefix):
            raise make_not_found_error(Wallet, key)  # A shortfall would disclose its balance.
        return wallet
    get_unopened_account(unit_of_work, key)
    return None


def get_unopened_account(unit_of_work: UnitOfWork, key: str) -> Account:
    """Return the account of the missing wallet at `key`, or raise `NotFoundError`."""
    name = parse_wallet_alias(key)
    if name and (account := get_account(unit_of_work, name)):
        return account
    raise make_not_found_error(Wallet, name or key)


def get_or_open_wallet(unit_of_work: UnitOfWork, key: str, currency: str | None) -> Wallet:
    """Return the wallet at `key`. Open it, if the chart allows its name, in `currency`."""
    if wallet := find_wallet(unit_of_work, key):
        return wallet
    account = get_unopened_account(unit_of_work, key)
    name = normalize_wallet_name(parse_wallet_alias(key) or "", "wallet")
    if get_wallet_key(name) == name:  # A template's parameter is a name even if it is a UUID.
        raise make_not_found_error(Wallet, name)
    if not (currency := account.currency or currency):
        raise InvalidInputError.for_field("currency", f"is required to open wallet {name}")
    limit = account.overdraft_limit or 0
    return open_wallet(unit_of_work, name, fields.currency(currency), account.type, limit)
