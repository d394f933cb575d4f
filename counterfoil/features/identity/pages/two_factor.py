"""Enabling and disabling two-factor login. An administrator must enable it to use other pages."""

import segno

from counterfoil.features.identity.commands.logins import Logins
from counterfoil.http.access import USERS
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext

pages = Pages()


@pages("GET /settings/two-factor", USERS)
async def show_two_factor_status(context: PageContext, *, logins: Logins) -> None:
    assert context.user
    is_mandatory = await logins.is_totp_setup_required(context.user)
    await context.render("two_factor/status.html", is_mandatory=is_mandatory)


@pages("POST /settings/two-factor", USERS, form_handler=show_two_factor_status)
async def begin_setup(context: PageContext) -> None:
    """Request a TOTP secret, and render its QR code with the confirmation form."""
    setup = await context.send_request(
        "POST /auth/totp/setup", context.form.get_non_empty("password", "setupCode")
    )
    qr_rows = list(segno.make_qr(setup["uri"]).matrix_iter())
    svg_path = "".join(
        f"M{x} {y}h1v1h-1z"
        for y, row in enumerate(qr_rows)
        for x, is_dark in enumerate(row)
        if is_dark
    )
    await context.render(
        "two_factor/confirm.html", secret=setup["secret"], squares=svg_path, side=len(qr_rows)
    )


async def _show_confirmation_form(context: PageContext) -> None:
    """Render the TOTP confirmation form, or the status page if TOTP is already enabled."""
    assert context.user
    await context.render(f"two_factor/{'status' if context.user.totp_enabled else 'confirm'}.html")


@pages("POST /settings/two-factor/confirm", USERS, form_handler=_show_confirmation_form)
async def confirm_setup(context: PageContext) -> None:
    """Enable TOTP with the submitted code, and render the recovery codes."""
    result = await context.send_request(
        "POST /auth/totp/confirm", context.form.get_non_empty("code")
    )
    await context.render("two_factor/codes.html", codes=result["recoveryCodes"])


@pages("POST /settings/two-factor/off", USERS, form_handler=show_two_factor_status)
async def disable_two_factor(context: PageContext) -> None:
    await context.send_request(
        "POST /auth/totp/disable", context.form.get_non_empty("password", "code")
    )
    context.redirect("/settings/two-factor", "Two-factor login is off.")
