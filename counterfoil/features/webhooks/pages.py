"""The console's pages for webhooks and their deliveries."""

from counterfoil.domain.user import ADMINS
from counterfoil.http.pages.console.naming import fetch_links
from counterfoil.http.pages.navigation import NavigationLink, Section
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext

pages = Pages()
NAVIGATION = [NavigationLink(Section.CONFIGURATION, 30, "/admin/webhooks", "Webhooks")]


@pages("GET /admin/webhooks", ADMINS)
async def list_webhooks(context: PageContext) -> None:
    page = await context.fetch_page("/admin/webhooks")
    names = await fetch_links(context, page.rows, "ownerId")
    await context.render("webhooks/webhooks.html", found=page, names=names)


@pages("GET /admin/webhooks/{webhook_id}", ADMINS, subject_type="Webhook")
async def show_webhook(context: PageContext, webhook_id: str) -> None:
    webhook = await context.fetch_data(f"/webhooks/{webhook_id}")
    page = await context.fetch_page(f"/webhooks/{webhook_id}/deliveries")
    names = await fetch_links(context, [webhook], "ownerId")
    await context.render("webhooks/webhook.html", hook=webhook, found=page, names=names)


@pages("POST /admin/webhooks/{webhook_id}/delete", ADMINS, form_handler=show_webhook)
async def delete_webhook(context: PageContext, webhook_id: str) -> None:
    await context.send_request(f"DELETE /webhooks/{webhook_id}")
    context.redirect("/admin/webhooks", "The webhook is deleted.")
