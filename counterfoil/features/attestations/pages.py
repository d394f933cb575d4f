"""A user's business, its attestations, and bundles for lenders."""

from typing import Any

import msgspec

from counterfoil.domain.errors import InvalidInputError, NotFoundError
from counterfoil.features.attestations.domain.calendar import (
    Cadence,
    get_period_at,
    get_previous_period,
)
from counterfoil.features.attestations.http import tenancy
from counterfoil.http.access import USERS
from counterfoil.http.pages.client import ApiError
from counterfoil.http.pages.fragments import Fragment
from counterfoil.http.pages.navigation import NON_ADMINS, NavigationLink, Section
from counterfoil.http.pages.reading import parse_layout_options, split_non_blank_lines
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext
from counterfoil.infra.store.log import EventLogReader

pages = Pages()
NAVIGATION = [NavigationLink(Section.ACCOUNT, 80, "/attestations", "Attestations", NON_ADMINS)]
FRAGMENTS = [Fragment("verifying/verify.html", "attestations/verify_fragment.html")]

_BUSINESS_FIELDS = ("name", "reportingPeriod", "reportingTimezone")


async def _load_business(context: PageContext) -> Any:
    """Return the user's business or None, and set it as the tenant of later API calls."""
    if business := await context.fetch_optional("/businesses/me"):
        context.business = business["id"]
    return business


async def _fetch_own_attestation(context: PageContext, attestation_id: str) -> Any:
    if await _load_business(context) is None:
        raise NotFoundError(f"attestation {attestation_id} does not exist")
    return await context.fetch_data(f"/attestations/{attestation_id}")


@pages("GET /attestations", USERS)
async def list_attestations(context: PageContext, *, log: EventLogReader) -> None:
    business = await _load_business(context)
    if business is None or business["status"] != "ACTIVE":
        await context.render("attestations/start.html", business=business)
        return
    cadence, timezone = Cadence(business["reportingPeriod"]), business["reportingTimezone"]
    await context.render(
        "attestations/list.html",
        business=business,
        attestations=await context.fetch_page("/attestations"),
        last_period=get_previous_period(get_period_at(await log.fetch_time(), cadence, timezone)),
    )


@pages("POST /attestations/business", USERS, form_handler=list_attestations)
async def save_business(context: PageContext) -> None:
    request_line = "PATCH /businesses/me" if await _load_business(context) else "POST /businesses"
    await context.send_request(request_line, context.form.get_non_empty(*_BUSINESS_FIELDS))
    context.redirect("/attestations", "Your business has been saved.")


@pages("POST /attestations", USERS, form_handler=list_attestations)
async def create_attestation(context: PageContext) -> None:
    if await _load_business(context) is None:
        raise NotFoundError("create your business first")
    await _submit_attestation(context, context.form.values.get("period", "").strip(), None)


async def _submit_attestation(context: PageContext, period: str, supersedes: str | None) -> None:
    form, terms = context.form, {"period": period, "supersedes": supersedes}
    if form.values.get("recordsFrom") == "file":
        content = form.get_file("upload").content
        attestation = await context.send_request(
            "POST /attestations", content, "text/csv", **terms, **parse_layout_options(form)
        )
    elif form.files:
        raise InvalidInputError.for_field(
            "recordsFrom", "says your wallets, but you also chose a file"
        )
    else:
        attestation = await context.send_request("POST /attestations", terms | {"source": "ledger"})
    skipped_row_count = attestation.get("skippedRows")
    note = (
        f" Rows left out, as they were not revenue: {skipped_row_count:,}."
        if skipped_row_count
        else ""
    )
    context.redirect(f"/attestations/{attestation['id']}", f"The period is attested.{note}")


@pages("GET /attestations/{attestation_id}", USERS)
async def show_attestation(context: PageContext, attestation_id: str) -> None:
    attestation = await _fetch_own_attestation(context, attestation_id)
    versions = await context.fetch_data("/attestations", period=attestation["period"], limit=25)
    await context.render("attestations/attestation.html", made=attestation, versions=versions)


@pages("POST /attestations/{attestation_id}/supersede", USERS, form_handler=show_attestation)
async def supersede_attestation(context: PageContext, attestation_id: str) -> None:
    attestation = await _fetch_own_attestation(context, attestation_id)
    await _submit_attestation(context, attestation["period"], attestation["id"])


@pages("POST /attestations/{attestation_id}/revoke", USERS, form_handler=show_attestation)
async def revoke_attestation(context: PageContext, attestation_id: str) -> None:
    await _fetch_own_attestation(context, attestation_id)
    await context.send_request(
        f"POST /attestations/{attestation_id}/revoke", context.form.get_non_empty("reason")
    )
    context.redirect(f"/attestations/{attestation_id}", "The attestation is revoked.")


@pages("POST /attestations/{attestation_id}/bundle", USERS, form_handler=show_attestation)
async def download_bundle(context: PageContext, attestation_id: str) -> None:
    attestation, values = await _fetch_own_attestation(context, attestation_id), context.form.values
    record_ids, disclose_all = (
        split_non_blank_lines(values.get("recordIds", "")),
        "everything" in values,
    )
    if record_ids and disclose_all:
        raise InvalidInputError.for_field("recordIds", "must be empty if you disclose every record")
    body = msgspec.json.encode({"records": "all" if disclose_all else record_ids})
    request_line, headers = (
        f"POST /attestations/{attestation['id']}/bundle",
        {tenancy.HEADER: context.business},
    )
    api_response = await context.client.send_request(request_line, {}, body, headers)
    context.response.content_type, context.response.data = (
        "application/json",
        bytes(api_response.body),
    )
    context.response.downloadable_as = (
        f"attestation-{attestation['period']}-v{attestation['version']}.json"
    )


def select_error_text(error: ApiError) -> str | None:
    match error.code, error.details:
        case _, {"cause": "missingColumn"} if not error.faults:
            return "no header stands for {column}: name its column below, as {column}=HEADER"
        case "ALREADY_EXISTS", {"resource": "attestation"}:
            return (
                "this period is already attested: to replace that, open it and make a new version"
            )
    return None
