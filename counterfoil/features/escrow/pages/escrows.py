"""Escrows, their disputes, and the administrators' dispute queue."""

from decimal import Decimal
from typing import Any

from counterfoil.domain.errors import InvalidInputError, NotFoundError
from counterfoil.domain.user import ADMINS
from counterfoil.features.custody import CustodyQueries
from counterfoil.features.escrow.commands.terms import DAY_S, MAX_INSPECTION_DAYS, MAX_MILESTONES
from counterfoil.features.escrow.domain.rules import Action
from counterfoil.http.access import USERS
from counterfoil.http.pages.amounts import parse_form_amount
from counterfoil.http.pages.client import ApiError
from counterfoil.http.pages.forms import Form
from counterfoil.http.pages.fragments import Fragment
from counterfoil.http.pages.navigation import NON_ADMINS, NavigationLink, Section
from counterfoil.http.pages.pending_approvals import list_pending_approvals
from counterfoil.http.pages.reading import parse_integer, parse_timestamp, rename_error_fields
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext
from counterfoil.http.pages.wallets import fetch_own_wallets

pages = Pages()
NAVIGATION = [
    NavigationLink(Section.QUEUES, 20, "/admin/disputes", "Disputes"),
    NavigationLink(Section.ACCOUNT, 50, "/escrows", "Escrows", NON_ADMINS),
]
FRAGMENTS = [
    Fragment("wallets/home.html", "escrows/home_fragment.html"),
    Fragment("transactions/transaction.html", "escrows/transaction_fragment.html"),
]

_MILESTONE_FIELDS = ("title", "amount", "deliveryDeadline")
_SUCCESS_NOTICES: dict[str, str] = {
    Action.ACCEPT: "You have accepted the terms.",
    Action.FUND: "The money is now held in escrow.",
    Action.START: "The buyer can see that you have started.",
    Action.DELIVER: "Marked as delivered. The inspection has begun.",
    Action.APPROVE: "The money has been released to the seller.",
    Action.DISPUTE: "The dispute is open. An administrator will decide it.",
    Action.CANCEL: "Cancelled. Any money held for it has gone back to the buyer.",
    Action.FORCE_CLOSE: "The dispute is decided, and the money has been paid out.",
    Action.RETURN_FUNDS: "The money has gone back to the buyer.",
}


@pages("GET /escrows", USERS)
async def list_escrows(context: PageContext) -> None:
    status = context.param("status")
    filters = {"open": "true"} if status == "OPEN" else {"status": status}
    await context.render(
        "escrows/list.html", escrows=await context.fetch_page("/escrows", **filters)
    )


@pages("GET /escrows/new", USERS)
async def show_offer_form(context: PageContext) -> None:
    await context.render(
        "escrows/new.html",
        wallets=list((await fetch_own_wallets(context)).values()),
        percent=Decimal((await context.fetch_data("/escrow-fee"))["basisPoints"]) / 100,
        most=MAX_MILESTONES,
    )


@pages("POST /escrows/new", USERS, form_handler=show_offer_form)
async def create_escrow(context: PageContext) -> None:
    form = context.form
    counterparty_role = "buyer" if form.values.get("side") == "seller" else "seller"
    inspection_days = parse_integer(
        form.values.get("inspectionDays"), "inspectionDays", 1, MAX_INSPECTION_DAYS
    )
    body = {
        **form.get_non_empty("title", "currency"),
        "amount": parse_form_amount(form),
        f"{counterparty_role}Email": form.values.get("otherParty", ""),
        "inspectionSeconds": inspection_days * DAY_S,
        "deliveryDeadline": parse_timestamp(form, "deliveryDeadline"),
        "expiresAt": parse_timestamp(form, "expiresAt"),
        "milestones": _parse_milestones(form) or None,
    }
    with rename_error_fields({f"{counterparty_role}Email": "otherParty"}):
        escrow = await context.send_request("POST /escrows", body)
    context.redirect(
        f"/escrows/{escrow['id']}", f"Offered. The {counterparty_role} must now accept it."
    )


def _parse_milestones(form: Form) -> list[dict[str, str | None]]:
    """Parse the milestone rows. Drop only trailing empty rows, so error indexes match the form."""
    row_prefixes = [f"milestones[{index}]." for index in range(MAX_MILESTONES)]
    while row_prefixes and not form.get_non_empty(
        *(row_prefixes[-1] + name for name in _MILESTONE_FIELDS)
    ):
        row_prefixes.pop()
    if len(row_prefixes) == 1:
        raise InvalidInputError("give two or more milestones, or none")
    return [
        {
            "title": form.values.get(f"{prefix}title") or None,
            "amount": parse_form_amount(form, f"{prefix}amount"),
            "deliveryDeadline": parse_timestamp(form, f"{prefix}deliveryDeadline"),
        }
        for prefix in row_prefixes
    ]


@pages("GET /escrows/{escrow_id}", USERS, subject_type="Escrow")
async def show_escrow(
    context: PageContext, escrow_id: str, inquiry_id: str = "", *, custody: CustodyQueries
) -> None:
    escrow = await context.fetch_data(f"/escrows/{escrow_id}")
    parts = escrow.get("milestones") or [escrow]
    selected_inquiry_id = _select_inquiry(
        parts, inquiry_id or context.param("dispute"), context.param("milestone")
    )
    addresses, deposits_error = [], None
    if custody.chains and any(
        part["status"] in ("AGREEMENT", "ACCEPTED", "CREATED") for part in parts
    ):
        try:
            addresses = await context.fetch_data(f"/escrows/{escrow_id}/deposit-addresses")
        except ApiError as error:  # The escrow must render even if its chain is halted.
            deposits_error = error
    await context.render(
        "escrows/escrow.html",
        escrow=escrow,
        parts=parts,
        inquiry=selected_inquiry_id
        and await context.fetch_data(f"/inquiries/{selected_inquiry_id}"),
        addresses=addresses,
        deposits_closed=deposits_error,
        pending_approvals=await list_pending_approvals(context, "escrow.", subject_id=escrow["id"]),
    )


def _select_inquiry(parts: list[dict[str, Any]], inquiry_id: str, milestone: str) -> str | None:
    """Return the id of the only inquiry that matches the non-empty filters, or None.

    There is no default among several, because evidence would go to the wrong dispute.
    """
    inquiry_ids = [
        part["inquiryId"]
        for part in parts
        if part.get("inquiryId")
        and inquiry_id.lower() in ("", part["inquiryId"])
        and milestone in ("", str(part.get("number")))
    ]
    return inquiry_ids[0] if len(inquiry_ids) == 1 else None


@pages("POST /escrows/{escrow_id}/{action}", USERS, form_handler=show_escrow)
@pages("POST /escrows/{escrow_id}/milestones/{number}/{action}", USERS, form_handler=show_escrow)
async def submit_escrow_action(
    context: PageContext, escrow_id: str, action: str, number: str | None = None
) -> None:
    if action not in _SUCCESS_NOTICES:
        raise NotFoundError("an escrow has no such action")
    path = f"/escrows/{escrow_id}"
    milestone = (
        None if number is None else parse_integer(number, "the milestone", 1, MAX_MILESTONES)
    )
    if action in (Action.FORCE_CLOSE, Action.RETURN_FUNDS):
        form = context.form
        shares = {
            name: parse_form_amount(form, name)
            for name in form.get_non_empty("buyerAmount", "sellerAmount")
        }
        ruling = form.get_non_empty("reason") | shares
        result = await context.send_request(
            f"POST /admin{path}/{action}", {**ruling, "milestone": milestone}
        )
    else:
        target_path = f"{path}/milestones/{milestone}" if milestone else path
        result = await context.send_request(
            f"POST {target_path}/{action}", context.form.get_non_empty("reason")
        )
    context.redirect_after_action(
        f"{path}?milestone={milestone}" if milestone else path, result, _SUCCESS_NOTICES[action]
    )


@pages("POST /escrows/{escrow_id}/inquiries/{inquiry_id}/messages", USERS, form_handler=show_escrow)
async def send_message(context: PageContext, escrow_id: str, inquiry_id: str) -> None:
    await context.send_request(
        f"POST /inquiries/{inquiry_id}/messages", context.form.get_non_empty("text")
    )
    _redirect_to_dispute(context, escrow_id, inquiry_id, "Your message has been sent.")


@pages("POST /escrows/{escrow_id}/inquiries/{inquiry_id}/evidence", USERS, form_handler=show_escrow)
async def upload_evidence(context: PageContext, escrow_id: str, inquiry_id: str) -> None:
    file, request_line = context.form.get_file("upload"), f"POST /inquiries/{inquiry_id}/evidence"
    await context.send_request(
        request_line, file.content, "application/octet-stream", name=file.name
    )
    _redirect_to_dispute(context, escrow_id, inquiry_id, "Your file has been added.")


def _redirect_to_dispute(
    context: PageContext, escrow_id: str, inquiry_id: str, notice: str
) -> None:
    context.redirect(f"/escrows/{escrow_id}?dispute={inquiry_id}", notice)


@pages("GET /admin/disputes", ADMINS)
async def list_disputes(context: PageContext) -> None:
    disputes = await context.fetch_page("/inquiries", status=context.param("status", "OPEN"))
    await context.render("escrows/disputes.html", disputes=disputes)


def select_error_text(error: ApiError) -> str | None:
    return {
        "actionNotAllowed": "this is now {status}, which does not allow {action}",
        "milestoneSum": "{label} must be the sum of the milestones, which is {total} {currency}",
        "noMilestoneLeft": "an escrow that is {status} has no milestone left to {action}",
        "rulingSum": "the buyer's and the seller's shares must add up to {total} {currency}",
    }.get(error.details.get("cause", ""))
