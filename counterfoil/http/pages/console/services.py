"""Service keys and failed work."""

from counterfoil.commands.fields import is_uuid
from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.service import Scope
from counterfoil.domain.user import ADMINS
from counterfoil.http.pages.console.naming import fetch_links
from counterfoil.http.pages.pending_approvals import list_pending_approvals
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext
from counterfoil.infra.store.log import EventLogReader

pages = Pages()
_MAX_DISPLAYED_FAILURES = 100


@pages("GET /admin/keys", ADMINS)
async def list_keys(context: PageContext, *, log: EventLogReader) -> None:
    page, now = await context.fetch_page("/admin/keys"), await log.fetch_time()
    await context.render(
        "console/keys.html",
        found=page,
        now=now,
        scopes=Scope,
        pending_approvals=await list_pending_approvals(context, "service."),
    )


@pages("POST /admin/keys", ADMINS, form_handler=list_keys)
async def issue_key(context: PageContext) -> None:
    """Render the new key directly: a redirect would put it in a cookie or a URL."""
    if not (scopes := list(context.form.get_non_empty(*Scope))):
        raise InvalidInputError("a key needs at least one scope")
    body = context.form.get_non_empty("name", "walletPrefix", "expiresAt", "reason") | {
        "scopes": scopes
    }
    if names := context.form.get_non_empty("templates").get("templates"):
        body["templates"] = names.replace(",", " ").split()
    await context.render(
        "console/new_key.html", asked=await context.send_request("POST /admin/keys", body)
    )


@pages("POST /admin/keys/{key_id}/revoke", ADMINS, form_handler=list_keys)
async def revoke_key(context: PageContext, key_id: str) -> None:
    await context.send_request(f"DELETE /admin/keys/{key_id}")
    context.redirect("/admin/keys", "The key is revoked.")


@pages("GET /admin/work", ADMINS)
async def list_failures(context: PageContext) -> None:
    failures = await context.fetch_data("/admin/work")
    displayed_failures = failures[:_MAX_DISPLAYED_FAILURES]
    names = await fetch_links(
        context,
        [failure for failure in displayed_failures if is_uuid(failure["subject"])],
        "subject",
    )
    await context.render(
        "console/work.html",
        failures=displayed_failures,
        more=displayed_failures != failures,
        names=names,
    )


@pages("POST /admin/work/retry", ADMINS, form_handler=list_failures)
async def retry_failures(context: PageContext) -> None:
    result = await context.send_request(
        "POST /admin/work/retry", context.form.get_non_empty("task", "subject")
    )
    context.redirect("/admin/work", f"{result['retried']} will be tried again now.")
