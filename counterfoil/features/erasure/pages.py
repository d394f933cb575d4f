"""Erasure, on the console's page of a user."""

from counterfoil.domain.user import ADMINS
from counterfoil.http.pages.console.users import show_user, submit_user_action
from counterfoil.http.pages.fragments import Fragment, TemplateValues
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext

pages = Pages()


async def _load_erasure(context: PageContext, values: TemplateValues) -> None:
    user_id = values["person"]["id"]
    values["erasure"] = await context.fetch_optional(f"/admin/users/{user_id}/erasure")


FRAGMENTS = [Fragment("console/user.html", "erasure/user_fragment.html", _load_erasure)]


@pages("POST /admin/users/{user_id}/erasure", ADMINS, form_handler=show_user)
async def erase_user(context: PageContext, user_id: str) -> None:
    await submit_user_action(context, user_id, "POST", "erasure", "The erasure has begun.")
