"""Logging in and out."""

import re

from counterfoil.demo.setup import LOGINS
from counterfoil.domain.ledger import LEDGER_ID, Ledger
from counterfoil.domain.user import ADMINS
from counterfoil.features.identity.commands.logins import Logins
from counterfoil.features.identity.infra.login_limiter import KNOWN_CLIENT_LIFETIME_S
from counterfoil.http.access import ANYONE, USERS
from counterfoil.http.pages.cookies import SESSION_COOKIE
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext
from counterfoil.infra.store.snapshots import SnapshotRepository

_DEVICE_COOKIE = "counterfoil_device"

pages = Pages()

_match_local_path = re.compile(r"/\w[!-\[\]-~]*", re.ASCII).fullmatch


@pages("GET /login", ANYONE)
async def show_login_form(context: PageContext, *, snapshots: SnapshotRepository) -> None:
    ledger = await snapshots.find(Ledger, LEDGER_ID)
    await context.render(
        "entrance/login.html", demo_logins=LOGINS if ledger and ledger.demo else ()
    )


@pages("POST /login", ANYONE, form_handler=show_login_form)
async def log_in(context: PageContext, *, logins: Logins) -> None:
    """Set the session and device cookies, and redirect to a local `next` or the home page."""
    body = context.form.get_non_empty("email", "password", "code") | {"device": "Browser"}
    body["deviceToken"] = context.cookies.get(_DEVICE_COOKIE)
    login = await context.send_request("POST /auth/login", body)
    context.cookies.set(_DEVICE_COOKIE, login["deviceToken"], KNOWN_CLIENT_LIFETIME_S)
    context.cookies.set(SESSION_COOKIE, await logins.create_session_cookie(login["token"]))
    default_path = "/admin" if login["user"]["role"] in ADMINS else "/"
    next_path = context.form.values.get("next", "")
    context.redirect(next_path if _match_local_path(next_path) else default_path)


@pages("POST /logout", USERS)
async def log_out(context: PageContext) -> None:
    await context.send_request("POST /auth/logout")
    context.cookies.set(SESSION_COOKIE, "")
    context.redirect("/login", "You have logged out.")
