"""A user's name, password and sessions."""

from counterfoil.http.access import USERS
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext

pages = Pages()


@pages("GET /settings", USERS)
async def show_settings(context: PageContext) -> None:
    await context.render(
        "settings/settings.html",
        me=await context.fetch_data("/accounts/me"),
        sessions=await context.fetch_data("/auth/sessions"),
    )


@pages("POST /settings/profile", USERS, form_handler=show_settings)
async def change_name(context: PageContext) -> None:
    await context.send_request(
        "PATCH /accounts/me", context.form.get_non_empty("firstName", "lastName")
    )
    context.redirect("/settings", "Your name is saved.")


@pages("POST /settings/password", USERS, form_handler=show_settings)
async def change_password(context: PageContext) -> None:
    body = context.form.get_non_empty("currentPassword", "newPassword")
    await context.send_request("POST /auth/change-password", body)
    context.redirect("/settings", "Your password has changed, and your other sessions have ended.")


@pages("POST /settings/sessions/{session_id}/end", USERS, form_handler=show_settings)
async def end_session(context: PageContext, session_id: str) -> None:
    await context.send_request(f"DELETE /auth/sessions/{session_id}")
    context.redirect("/settings", "That session has ended.")


@pages("POST /settings/end-other-sessions", USERS, form_handler=show_settings)
async def end_other_sessions(context: PageContext) -> None:
    await context.send_request("DELETE /auth/sessions")
    context.redirect("/settings", "Your other sessions have ended.")
