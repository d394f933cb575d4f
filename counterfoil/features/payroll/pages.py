"""Payroll: previewing a file, confirming it, and monitoring its payments."""

from collections.abc import Mapping
from hashlib import sha256
from typing import Any

import msgspec
from msgspec import Struct

from counterfoil.domain.errors import InvalidInputError, TooLargeError
from counterfoil.domain.user import ADMINS, Role
from counterfoil.features.payroll.domain.payroll import JobStatus
from counterfoil.features.payroll.http import EMPLOYERS
from counterfoil.http.pages.client import ApiError
from counterfoil.http.pages.forms import MAX_FORM_BYTES
from counterfoil.http.pages.navigation import NavigationLink, Section
from counterfoil.http.pages.reading import parse_layout_options, parse_timestamp
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext
from counterfoil.http.pages.wallets import fetch_own_wallets, fetch_selected_wallet
from counterfoil.infra.store.log import EventLogReader

pages = Pages()
NAVIGATION = [NavigationLink(Section.ACCOUNT, 70, "/payroll", "Payroll", [Role.CORPORATE])]

_MAX_FILE_BYTES = MAX_FORM_BYTES // 2
"""The confirmation form embeds the file in base64, and must also fit in `MAX_FORM_BYTES`."""
_DISBURSE_REQUEST_LINE = "POST /payroll/disburse"


class PreviewedPayroll(Struct):
    """Embedded in the confirmation form, so that no pay data is stored before confirmation."""

    upload_key: str
    """Unchanged when the preview is reloaded, so a reload cannot cause a second payment."""
    terms: dict[str, str | list[str] | None]
    content: bytes


@pages("GET /payroll", EMPLOYERS | ADMINS)
async def list_payrolls(context: PageContext) -> None:
    await context.render(
        "payroll/list.html",
        jobs=await context.fetch_page("/payroll/jobs"),
        wallets=list((await fetch_own_wallets(context)).values()),
        limit_mib=_MAX_FILE_BYTES // 2**20,
    )


@pages("POST /payroll", EMPLOYERS, form_handler=list_payrolls)
async def preview_payroll(context: PageContext) -> None:
    form, file = context.form, context.form.get_file("upload")
    if len(file.content) > _MAX_FILE_BYTES:
        raise TooLargeError.for_field(
            "upload", f"is over the limit of {_MAX_FILE_BYTES // 2**20} MiB"
        )
    wallet = await fetch_selected_wallet(context, "employerWalletId")
    terms: dict[str, str | list[str] | None] = {
        **parse_layout_options(form),
        **form.get_non_empty("employerWalletId", "description"),
        "currency": wallet["currency"],
        "payAt": parse_timestamp(form, "payAt"),
        "onDuplicate": "pay" if "payAgain" in form.values else "skip",
    }
    dry_run = await context.send_request(
        _DISBURSE_REQUEST_LINE, file.content, "text/csv", dryRun="true", **terms
    )
    if terms["onDuplicate"] == "skip" and not dry_run["duplicates"]:
        # The preview shows no skipped rows, so a duplicate that appears later must be refused.
        terms["onDuplicate"] = None
    previewed = PreviewedPayroll(form.values.get("_key", ""), terms, file.content)
    await context.render(
        "payroll/preview.html",
        preview=dry_run,
        name=file.name,
        wallet=wallet,
        terms=terms,
        previewed=msgspec.json.encode(previewed).decode(),
    )


@pages("POST /payroll/confirm", EMPLOYERS, form_handler=list_payrolls)
async def confirm_payroll(context: PageContext) -> None:
    encoded_preview = context.form.values.get("_previewed", "").encode()
    try:
        previewed = msgspec.json.decode(encoded_preview, type=PreviewedPayroll)
    except msgspec.DecodeError, RecursionError:
        raise InvalidInputError("the preview could not be read: choose the file again") from None
    query, idempotency_key = (
        {**previewed.terms, "dryRun": None},
        sha256(encoded_preview).hexdigest(),
    )
    headers = {"content-type": "text/csv", "idempotency-key": idempotency_key}
    job = (
        await context.client.send_request(_DISBURSE_REQUEST_LINE, query, previewed.content, headers)
    ).json["data"]
    context.redirect(f"/payroll/{job['id']}", "The payroll has been accepted.")


@pages("GET /payroll/{job_id}", EMPLOYERS | ADMINS, subject_type="Payroll")
async def show_payroll(context: PageContext, job_id: str, *, log: EventLogReader) -> None:
    job = await context.fetch_data(f"/payroll/jobs/{job_id}")
    is_unfinished = job["status"] in (JobStatus.QUEUED, JobStatus.PROCESSING)
    await context.render(
        "payroll/job.html",
        job=job,
        items=await context.fetch_page(
            f"/payroll/jobs/{job_id}/items", status=context.param("status")
        ),
        running=is_unfinished and job["payAt"] <= await log.fetch_time(),
    )


@pages("POST /payroll/{job_id}/cancel", EMPLOYERS | ADMINS, form_handler=show_payroll)
async def cancel_payroll(context: PageContext, job_id: str) -> None:
    await context.send_request(f"POST /payroll/jobs/{job_id}/cancel")
    context.redirect(f"/payroll/{job_id}", "The payroll is cancelled, and its money is free again.")


def select_error_text(error: ApiError) -> str | None:
    match error.code, error.details:
        case _, {"cause": "notCancellable"}:
            return "a {resource} that is {status} cannot be cancelled"
        case "DUPLICATE_PAYMENT", {"duplicateCount": _}:
            return _build_duplicate_payment_template(error.details)
    return None


def _build_duplicate_payment_template(details: Mapping[str, Any]) -> str:
    changed_note = " ({changedCount:,} with a different amount)" if details["changedCount"] else ""
    has_unpaid_rows = details["duplicateCount"] < details["itemCount"]
    skip_hint = "preview the file again to pay only the others, or " if has_unpaid_rows else ""
    return (
        f"{{duplicateCount:,}} of {{itemCount:,}} items{changed_note} are for employees already"
        f" paid or scheduled in this pay cycle: {skip_hint}"
        'select "Pay employees again" to pay them again'
    )
