"""Imports into a ledger with a chart of accounts, or with renamed wallets."""

from counterfoil.commands.accounting.chart import StoreChart
from counterfoil.commands.accounting.wallet_changes import UpdateWallet, WalletPatch
from counterfoil.commands.validation import convert_input
from tests.features.importing.support import OPENING, collect_faults, get_balance_minor, get_wallet


def test_chart_decides_which_wallets_open_and_their_terms(direct, import_csv):
    accounts = [
        {"pattern": "bank", "type": "ASSET", "currency": "EUR"},
        {"pattern": "income:{id}", "currency": "EUR", "overdraftLimit": "5"},
    ]
    direct.execute(convert_input({"accounts": accounts}, StoreChart))
    text = "from,to,amount\nbank,income:1,10\n"
    (fault,) = collect_faults(import_csv, f"{text}bank,shop,1\n", open_wallets=True)
    assert fault.startswith("row 3, column to: there is no wallet shop, and no pattern")
    (fault,) = collect_faults(import_csv, text, open_wallets=True, wallet_type="bank=expense")
    assert fault == "row 2, column from: account bank has the type ASSET, not EXPENSE"
    import_csv(text, open_wallets=True)
    wallets = [get_wallet(direct, name) for name in ("bank", "income:1")]
    assert [(w.kind, w.overdraft_minor) for w in wallets] == [("ASSET", 0), ("LIABILITY", 5_00)]


def test_transaction_is_a_duplicate_under_its_wallets_new_name(direct, import_csv):
    header = "date,from,to,amount\n"
    import_csv(f"{header}2026-03-02,a,b,10\n", **OPENING)
    direct.execute(UpdateWallet("b", WalletPatch(name="c")))
    import_csv(f"{header}2026-03-02,a,c,10\n2026-03-03,a,c,1\n", overlap="skip", **OPENING)
    assert get_balance_minor(direct, "c") == 11_00
