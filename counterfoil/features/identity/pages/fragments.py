"""What logins add to the core's pages."""

from counterfoil.domain.user import ADMINS
from counterfoil.http.access import USERS
from counterfoil.http.pages.client import ApiError
from counterfoil.http.pages.console.users import show_user, submit_user_action
from counterfoil.http.pages.fragments import Fragment
from counterfoil.http.pages.navigation import NavigationLink, Section
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext

pages = Pages()
NAVIGATION = [NavigationLink(Section.ACCOUNT, 100, "/settings", "Settings", USERS)]
FRAGMENTS = [
    Fragment("wallets/home.html", "identity/home_fragment.html"),
    Fragment("console/user.html", "identity/user_fragment.html"),
]


@pages("POST /admin/users/{user_id}/vouch", ADMINS, form_handler=show_user)
async def mark_email_verified(context: PageContext, user_id: str) -> None:
    await submit_user_action(
        context, user_id, "POST", "vouch", "The address is verified.", "reason"
    )


def select_error_text(error: ApiError) -> str | None:
    """Return the page text for a password or TOTP conflict, or None for any other `error`."""
    return {
        "credentialsChanged": (
            "this is out of date: the password or two-factor login has changed since"
        ),
        "totpDisabled": "two-factor login is not on",
        "totpEnabled": "two-factor login is already on: turn it off first",
        "totpNotOffered": "this set-up is over",
    }.get(error.details.get("cause", ""))
