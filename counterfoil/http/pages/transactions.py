"""A user's transactions, and one transaction with its entries."""

from typing import Any

from counterfoil.commands.fields import is_uuid
from counterfoil.domain.errors import NotFoundError
from counterfoil.domain.transfer import (
    CONFIDENTIAL_KINDS,
    PAYMENT_KINDS,
    REVERSIBLE_KINDS,
    Kind,
)
from counterfoil.domain.user import ADMINS
from counterfoil.http.access import USERS
from counterfoil.http.pages.amounts import parse_form_amount
from counterfoil.http.pages.console.naming import fetch_links
from counterfoil.http.pages.pending_approvals import list_pending_approvals
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext
from counterfoil.http.pages.wallets import fetch_own_wallets

pages = Pages()

_MAX_NAMED_ENTRIES = 200
"""The most ids that `GET /admin/names` accepts. Later entries show their wallet's id."""


@pages("GET /transactions", USERS)
async def show_history(context: PageContext) -> None:
    filters = {name: context.param(name) for name in ("type", "from", "to")}
    await context.render(
        "transactions/history.html",
        found=await context.fetch_page("/transactions/history", **filters),
        filtered=any(filters.values()),
        wallets=await fetch_own_wallets(context),
        kinds=list(Kind),
    )


@pages("GET /transactions/{transaction_id}", USERS, subject_type="Transaction")
async def show_transaction(context: PageContext, transaction_id: str) -> None:
    if not is_uuid(transaction_id):  # Otherwise "history" would match another API route.
        raise NotFoundError("there is no such transaction")
    transaction = await context.fetch_data(f"/transactions/{transaction_id}")
    transaction_type = transaction["type"]
    original_type = transaction.get("originalType", transaction_type)
    for index, entry in enumerate(transaction["entries"]):
        entry["role"] = _get_entry_role(original_type, index, entry)
    is_admin = context.user is not None and context.user.role in ADMINS
    named_entries = transaction["entries"][:_MAX_NAMED_ENTRIES] if is_admin else []
    await context.render(
        "transactions/transaction.html",
        transaction=transaction,
        names=await fetch_links(context, named_entries, "walletId"),
        wallets=await fetch_own_wallets(context),
        confidential=original_type in CONFIDENTIAL_KINDS,
        reversible=transaction_type in REVERSIBLE_KINDS and transaction["status"] != "REVERSED",
        pending_approvals=await list_pending_approvals(
            context, "transaction.", subject_id=transaction["id"]
        ),
    )


def _get_entry_role(original_type: Kind, index: int, entry: dict[str, Any]) -> str | None:
    """Return the entry's label. A refund keeps the entry order, so the side gives direction."""
    if original_type == Kind.FX and index in (1, 2):
        return "Exchange"
    if original_type in PAYMENT_KINDS and index == 2:
        return "Fee"
    if original_type == Kind.FX or original_type in PAYMENT_KINDS:
        return "Sender" if entry["type"] == "DEBIT" else "Receiver"
    return None


@pages("POST /transactions/{transaction_id}/reverse", ADMINS, form_handler=show_transaction)
async def reverse_transaction(context: PageContext, transaction_id: str) -> None:
    form = context.form
    body = {**form.get_non_empty("reason", "reference"), "refundFee": "refundFee" in form.values}
    if form.get_non_empty("amount"):
        body["amount"] = parse_form_amount(form)
    result = await context.send_request(f"POST /admin/transactions/{transaction_id}/reverse", body)
    context.redirect_after_action(
        f"/transactions/{transaction_id}", result, "The reversal is posted."
    )
