"""The KYC and sanctions review queues, and KYC on the pages of users and fees."""

from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.user import ADMINS, KycStatus
from counterfoil.features.compliance.domain.kyc import DocumentType
from counterfoil.http.access import USERS
from counterfoil.http.pages.client import ApiError
from counterfoil.http.pages.console.fees import put_threshold, show_fees
from counterfoil.http.pages.console.naming import fetch_links
from counterfoil.http.pages.console.users import show_user
from counterfoil.http.pages.fragments import Fragment, TemplateValues
from counterfoil.http.pages.navigation import NavigationLink, Section
from counterfoil.http.pages.pending_approvals import list_pending_approvals
from counterfoil.http.pages.reading import parse_integer
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext

pages = Pages()
NAVIGATION = [
    NavigationLink(Section.QUEUES, 30, "/admin/kyc", "KYC"),
    NavigationLink(Section.QUEUES, 40, "/admin/sanctions", "Sanctions"),
]


async def _load_own_documents(context: PageContext, values: TemplateValues) -> None:
    """Add the current user's KYC documents and the document types to `values`."""
    values["documents"] = await context.fetch_data(f"/kyc/users/{values['me']['id']}/documents")
    values["document_types"] = list(DocumentType)


async def _load_documents_and_hit(context: PageContext, values: TemplateValues) -> None:
    """Add the displayed user's KYC documents and sanctions hit to `values`."""
    user_id = values["person"]["id"]
    values["documents"] = await context.fetch_data(f"/kyc/users/{user_id}/documents")
    values["hit"] = await context.fetch_optional(f"/admin/sanctions/hits/{user_id}")
    values["kyc_statuses"] = KycStatus


FRAGMENTS = [
    Fragment("settings/settings.html", "compliance/settings_fragment.html", _load_own_documents),
    Fragment("console/user.html", "compliance/user_fragment.html", _load_documents_and_hit),
    Fragment("console/users.html", "compliance/users_fragment.html"),
    Fragment("compliance/kyc.html", "compliance/users_fragment.html"),
    Fragment("console/fees.html", "compliance/fees_fragment.html"),
]


@pages("POST /settings/documents", USERS, form_handler="/settings")
async def add_document(context: PageContext) -> None:
    content, document_type = context.form.get_file("file").content, context.form.values.get("type")
    await context.send_request(
        "POST /kyc/documents", content, "application/octet-stream", type=document_type
    )
    context.redirect("/settings", "Your document is uploaded.")


@pages("POST /admin/users/{user_id}/kyc", ADMINS, form_handler=show_user)
async def set_kyc(context: PageContext, user_id: str) -> None:
    path = f"/admin/users/{user_id}"
    version = parse_integer(context.form.values.get("expectedVersion"), "expectedVersion")
    body = {**context.form.get_non_empty("status", "reason"), "expectedVersion": version}
    context.redirect_after_action(
        path, await context.send_request(f"PATCH {path}/kyc", body), "The KYC status is changed."
    )


@pages("POST /admin/fees/kyc-threshold", ADMINS, form_handler=show_fees)
async def set_kyc_threshold(context: PageContext) -> None:
    await put_threshold(context, "/admin/kyc/thresholds")


@pages("GET /admin/kyc", ADMINS)
async def show_kyc_queue(context: PageContext) -> None:
    status = context.param("status", "PENDING")
    page = await context.fetch_page("/admin/kyc", status=status)
    await context.render("compliance/kyc.html", found=page, status=status)


@pages("GET /admin/sanctions", ADMINS)
async def list_hits(context: PageContext) -> None:
    status = context.param("status", "PENDING")
    page = await context.fetch_page("/admin/sanctions/hits", status=status)
    await context.render(
        "compliance/sanctions.html",
        found=page,
        status=status,
        names=await fetch_links(context, page.rows, "userId", "reviewedBy"),
        listed=await context.fetch_optional("/admin/sanctions/list"),
        pending_approvals=await list_pending_approvals(context, "sanctions."),
    )


@pages("POST /admin/sanctions/{user_id}", ADMINS, form_handler=list_hits)
async def review_hit(context: PageContext, user_id: str) -> None:
    if (decision := context.form.values.get("verdict")) not in ("clear", "confirm"):
        raise InvalidInputError.for_field("verdict", "must be chosen")
    request_line = f"POST /admin/sanctions/hits/{user_id}/{decision}"
    version = parse_integer(context.form.values.get("version"), "version")
    result = await context.send_request(
        request_line, {**context.form.get_non_empty("reason"), "version": version}
    )
    context.redirect_after_action("/admin/sanctions", result, f"The hit is {decision}ed.")


def select_error_text(error: ApiError) -> str | None:
    """Return the page text template for a stale version or `KYC_REQUIRED`, or else None."""
    match error.code, error.details:
        case _, {"cause": "staleVersion"}:
            return "this {resource} was changed after you opened the page: check it again"
        case "KYC_REQUIRED", {"kycStatus": status}:
            return (
                "paying more than {limit} {currency} in {windowDays} days needs a verified"
                " identity, and the payer's identity "
            ) + ("has not been checked" if status == "NOT_STARTED" else "check is {kycStatus}")
    return None
