"""Search, transactions, the event log and per-subject event history."""

from counterfoil.domain.transfer import Kind
from counterfoil.domain.user import ADMINS
from counterfoil.http.pages.console.naming import build_link, fetch_links
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext

pages = Pages()


@pages("GET /admin/search", ADMINS)
async def search_subjects(context: PageContext) -> None:
    text = context.param("q")
    links = (
        [
            build_link(context, subject)
            for subject in await context.fetch_data("/admin/search", q=text)
        ]
        if text
        else []
    )
    if len(links) == 1:
        context.redirect(links[0].href)
    else:
        await context.render("console/search.html", text=text, links=links)


@pages("GET /admin/transactions", ADMINS)
async def list_transactions(context: PageContext) -> None:
    filters = {name: context.param(name) for name in ("type", "reference", "from", "to")}
    page = await context.fetch_page("/admin/transactions", **filters)
    for row in page.rows:
        for side in ("DEBIT", "CREDIT"):
            row[side] = next(entry["walletId"] for entry in row["entries"] if entry["type"] == side)
    names = await fetch_links(context, page.rows, "DEBIT", "CREDIT")
    await context.render("console/transactions.html", found=page, names=names, kinds=Kind)


@pages("GET /admin/events", ADMINS)
async def list_events(context: PageContext) -> None:
    is_audit_only = context.param("only") == "acts"
    page = await context.fetch_page("/admin/audit-logs" if is_audit_only else "/admin/events")
    names = await fetch_links(context, page.rows, "actorId", "subjectId")
    await context.render("console/events.html", found=page, names=names, acts=is_audit_only)


@pages("GET /admin/events/{subject_id}", ADMINS)
async def show_event_history(context: PageContext, subject_id: str) -> None:
    history = await context.fetch_data(f"/admin/events/{subject_id}")
    names = await fetch_links(context, history["steps"], "actorId", "subjectId")
    await context.render("console/story.html", story=history, names=names)
