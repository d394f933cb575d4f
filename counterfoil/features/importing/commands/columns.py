"""The columns of each kind of file that can be imported."""

from counterfoil.infra.tabular import Cell, Column
from counterfoil.infra.tabular.keywords import STATUSES


def _build_wallet_column(name: str, *roles: str) -> Column:
    suffixes = ("", "wallet", "wallet id", "wallet name", "account")
    synonyms = tuple(f"{role} {suffix}" for role in roles for suffix in suffixes)
    return Column(name, synonyms, required=True)


# A pending row may yet settle or fail, so only the option `value` can decide it.
_STATUS_ACTIONS = {
    word: "post" if status == "settled" else "skip"
    for word, status in STATUSES.items()
    if status != "pending"
} | {"*": "post"}
_SIDES = dict.fromkeys(("debit", "dr", "d", "db", "soll", "s"), "debit") | dict.fromkeys(
    ("credit", "cr", "c", "haben", "h"), "credit"
)
_DATES = ("effective at", "effective date", "booking date", "posting date", "transaction date")
_AMOUNT_SYNONYMS = ("sum", "value")
_AMOUNT = Column("amount", _AMOUNT_SYNONYMS, Cell.AMOUNT, required=True)
_COMMON = (
    Column("currency", ("ccy", "currency code", "asset")),
    Column("date", _DATES, Cell.DATE),
    Column("reference", ("ref", "reference number", "payment reference")),
    Column("description", ("memo", "narration", "note", "details")),
    Column("status", (), Cell.KEYWORD, keywords=_STATUS_ACTIONS),
    # Not Cell.BALANCE, under which an entry described as "Opening balance" is a summary row.
    Column("balance", ("running balance",), Cell.AMOUNT),
)
_JOURNAL_COMMON = (
    *_COMMON,
    Column(
        "transaction",
        ("transaction id", "txn", "journal", "journal id", "journal no", "entry", "entry id"),
        required=True,
    ),
    Column("wallet", ("wallet id", "wallet name", "account", "account name"), required=True),
    Column("wallet_type", ("account type",)),
)

TRANSFERS = (
    *_COMMON,
    _build_wallet_column("from", "from", "sender", "source", "payer"),
    _build_wallet_column("to", "to", "receiver", "recipient", "destination", "payee"),
    _AMOUNT,
    Column("from_type", ("from wallet type", "from account type")),
    Column("to_type", ("to wallet type", "to account type")),
)
AMOUNT_JOURNAL = (
    *_JOURNAL_COMMON,
    _AMOUNT,
    Column("type", ("side", "direction", "dr cr", "debit credit"), Cell.KEYWORD, keywords=_SIDES),
)
DEBIT_CREDIT_JOURNAL = (
    *_JOURNAL_COMMON,
    Column("amount", _AMOUNT_SYNONYMS, Cell.AMOUNT),
    Column("debit", ("dr", "debit amount"), Cell.AMOUNT),
    Column("credit", ("cr", "credit amount"), Cell.AMOUNT),
)
SHAPES = (TRANSFERS, AMOUNT_JOURNAL, DEBIT_CREDIT_JOURNAL)
