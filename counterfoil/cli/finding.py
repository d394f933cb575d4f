"""Resolve command-line arguments to wallets and users."""

from counterfoil.container import AsyncContainer
from counterfoil.domain.model import make_not_found_error
from counterfoil.domain.user import User, format_email_alias
from counterfoil.domain.wallet import Wallet, format_wallet_alias, normalize_wallet_name


async def find_wallet(engine: AsyncContainer, id_or_name: str) -> Wallet:
    """Return the wallet for `id_or_name`, or raise `NotFoundError`."""
    find = engine.snapshots.find
    if wallet := await find(Wallet, id_or_name.lower()) or await find(
        Wallet, format_wallet_alias(normalize_wallet_name(id_or_name, "wallet"))
    ):
        return wallet
    raise make_not_found_error(Wallet, id_or_name)


async def find_user(engine: AsyncContainer, id_or_email: str) -> User:
    """Return the user for `id_or_email`, or raise `NotFoundError`."""
    key = format_email_alias(id_or_email) if "@" in id_or_email else id_or_email
    if user := await engine.snapshots.find(User, key):
        return user
    raise make_not_found_error(User, id_or_email)
