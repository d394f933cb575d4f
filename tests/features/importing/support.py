import pytest

from counterfoil.domain.errors import BadFileError
from counterfoil.domain.wallet import Wallet, format_wallet_alias

OPENING = {"open_wallets": True, "overdraft_limit": "unlimited", "set": "currency=USD"}


def get_wallet(direct, name):
    return direct.run(direct.engine.snapshots.find(Wallet, format_wallet_alias(name)))


def get_balance_minor(direct, name):
    return get_wallet(direct, name).balance_minor


def collect_faults(import_csv, text, **options):
    with pytest.raises(BadFileError) as caught:
        import_csv(text, **options)
    return [str(fault) for fault in caught.value.faults]
