"""A user's notifications and notification preferences."""

from typing import get_args

from counterfoil.features.notifications.domain import ALWAYS_ON, Category, Channel
from counterfoil.http.access import USERS
from counterfoil.http.pages.fragments import Fragment
from counterfoil.http.pages.navigation import NavigationLink, Section
from counterfoil.http.pages.reading import parse_integer
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext

pages = Pages()
NAVIGATION = [
    NavigationLink(
        Section.ACCOUNT, 90, "/notifications", "Notifications", USERS, count_field="unread"
    )
]
FRAGMENTS = [Fragment("wallets/home.html", "notifications/home_fragment.html")]


@pages("GET /notifications", USERS)
async def show_inbox(context: PageContext) -> None:
    await context.render(
        "notifications/inbox.html", found=await context.fetch_page("/notifications")
    )


@pages("POST /notifications/read", USERS, form_handler=show_inbox)
async def mark_read(context: PageContext) -> None:
    """Mark notifications as read up to the newest one rendered, so later ones stay unread."""
    newest_id = parse_integer(context.form.values.get("newest"), "newest")
    await context.send_request("POST /notifications/read", {"through": newest_id})
    context.redirect("/notifications")


@pages("GET /notifications/preferences", USERS)
async def show_preferences(context: PageContext) -> None:
    preferences_view = await context.fetch_data("/notifications/preferences")
    await context.render("notifications/preferences.html", always_on=ALWAYS_ON, **preferences_view)


@pages("POST /notifications/preferences", USERS, form_handler=show_preferences)
async def set_preferences(context: PageContext) -> None:
    new_preferences = {
        category: {
            channel: f"{category}.{channel}" in context.form.values for channel in get_args(Channel)
        }
        for category in get_args(Category)
        if category != ALWAYS_ON
    }
    await context.send_request("PUT /notifications/preferences", {"preferences": new_preferences})
    context.redirect("/notifications/preferences", "Your preferences are saved.")
