"""The users and their wallets, and the payments between them."""

from datetime import datetime, timedelta
from decimal import Decimal

from counterfoil.commands.accounting.captures import CaptureHold, CaptureTerms
from counterfoil.commands.accounting.entries import Entry
from counterfoil.commands.accounting.holds import PlaceHold, VoidHold
from counterfoil.commands.accounting.refunds import Reverse
from counterfoil.commands.accounting.transactions import PostTransaction
from counterfoil.commands.accounting.transfers import Transfer
from counterfoil.commands.accounting.wallets import OpenLedgerWallet, OpenUserWallet, SetLimit
from counterfoil.commands.principals.users import CreateUser
from counterfoil.demo.cast import (
    ADA,
    CAST,
    CUSTOMERS,
    DEV,
    FRIENDS,
    IRIS,
    STUDIO,
    Person,
)
from counterfoil.demo.month import Month
from counterfoil.demo.setup import PastTransfer, format_bank_wallet_name, hash_demo_passwords
from counterfoil.domain.model import Id
from counterfoil.domain.refund import OriginalTransaction
from counterfoil.domain.time import format_timestamp
from counterfoil.domain.transfer import TransferPosted
from counterfoil.domain.user import Profile, User
from counterfoil.domain.wallet import Wallet, format_wallet_alias

_CURRENCIES = "USD", "EUR"
_DAYS = 30
_NOTES = "Dinner", "Rent share", "Concert tickets", "Groceries", "Train fare", "Books", "Gift"


async def add_users(month: Month) -> None:
    """Create the users of `CAST`, and funded wallets for `CUSTOMERS` and `STUDIO`."""
    hashes = hash_demo_passwords()
    for who in CAST:
        user = CreateUser(who.role, Profile(who.email, who.name, "Sample"), hashes[who.role])
        month.ids[who] = (await month.execute_as(None, user)).state(User).id
    for who in (*CUSTOMERS, STUDIO):
        for currency in _CURRENCIES:
            opened = await month.execute_as(who, OpenUserWallet(currency))
            month.wallets[who, currency] = opened.state(Wallet).id
            await _top_up_wallet(month, who, currency, _DAYS, 9000 if currency == "USD" else 3000)


async def add_settlements(month: Month) -> None:
    """Post daily card sales, large enough to show on a chart beside the opening balances."""
    opened = await month.execute_as(None, OpenLedgerWallet("demo:merchants:usd", "USD"))
    for days_ago in range(_DAYS, 0, -1):
        amount = 400_000 - 6_000 * days_ago - month.pick_amount(150_000)
        await _post_from_bank(month, opened.state(Wallet).id, "USD", days_ago, amount, "Card sales")


async def add_transfers(month: Month) -> None:
    """Post `_DAYS` days of random backdated transfers, with a top-up every third day."""
    choose = month.random.choice
    for days_ago in reversed(range(_DAYS)):
        if days_ago % 3 == 1:
            await _top_up_wallet(month, choose([ADA, STUDIO, *FRIENDS]), "USD", days_ago, 1500)
        for _ in range(month.random.randint(4, 9) + (_DAYS - days_ago) // 5):
            sender, receiver = month.random.sample(CUSTOMERS, 2)
            note, currency = choose(_NOTES), choose(("USD", "USD", "EUR"))
            if month.random.random() < 0.25:
                receiver, note = STUDIO, f"Invoice {month.random.randint(1000, 9999)}"
            transfer = Transfer(month.pick_amount(240), currency, receiver.email, description=note)
            await month.execute_as(
                sender, PastTransfer(transfer, format_timestamp(_pick_timestamp(month, days_ago)))
            )


async def add_holds(month: Month) -> None:
    """Place three holds on the wallet of `ADA`; capture one and void another."""
    hold_ids = []
    for n in range(3):
        placed = PlaceHold(month.wallets[ADA, "USD"], Decimal(120), reference=f"booking-{n}")
        hold_ids.append((await month.execute_as(None, placed)).recorded_events[0].stream)
    terms = CaptureTerms(month.wallets[STUDIO, "USD"], Decimal(95), description="Workshop")
    await month.execute_as(None, CaptureHold(hold_ids[0], terms))
    await month.execute_as(None, VoidHold(hold_ids[1]))


async def add_reversals(month: Month) -> None:
    """Add a full reversal, a partial one, and a reversal and a limit that await approval."""
    for amount, part, reason in (
        (60, None, "Sent twice"),
        (180, Decimal(45), "One item was out of stock"),
        (1250, None, "Sent to the wrong person"),
    ):
        sent = Transfer(Decimal(amount), "USD", STUDIO.email, description="Order")
        (fact,) = (await month.execute_as(DEV, sent)).recorded_events
        assert isinstance(fact.event, TransferPosted)
        original = OriginalTransaction(fact.stream, fact.event.kind, fact.event.postings)
        await month.execute_as(IRIS, Reverse(original, part, reason=reason))
    limit = SetLimit(month.wallets[STUDIO, "USD"], "500", reason="Agreed overdraft")
    await month.execute_as(IRIS, limit)


async def _top_up_wallet(
    month: Month, who: Person, currency: str, days_ago: int, amount: int
) -> None:
    wallet = month.wallets[who, currency]
    await _post_from_bank(
        month, wallet, currency, days_ago + 1, Decimal(amount), "Top-up from a bank"
    )


async def _post_from_bank(
    month: Month, wallet: Id, currency: str, days_ago: int, amount: Decimal, description: str
) -> None:
    bank = await month.snapshots.find(
        Wallet, format_wallet_alias(format_bank_wallet_name(currency))
    )
    assert bank
    entries = [Entry(bank.id, "DEBIT", amount), Entry(wallet, "CREDIT", amount)]
    at = month.now - timedelta(days=days_ago)
    await month.execute_as(None, PostTransaction(entries, description, effective_at=at))


def _pick_timestamp(month: Month, days_ago: int) -> datetime:
    return month.now - timedelta(days=days_ago, minutes=month.random.randint(1, 600))
