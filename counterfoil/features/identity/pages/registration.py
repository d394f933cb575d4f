"""Registration, email verification and password reset."""

from counterfoil.http.access import ANYONE, USERS
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext

pages = Pages()


@pages("GET /register", ANYONE)
async def show_registration_form(context: PageContext) -> None:
    await context.render("registration/register.html")


@pages("POST /register", ANYONE, form_handler=show_registration_form)
async def register_user(context: PageContext) -> None:
    body = context.form.get_non_empty("email", "password", "firstName", "lastName")
    await context.send_request("POST /auth/register", body)
    context.redirect("/login", "Your account is ready. Log in to use it.")


@pages("GET /verify-email", USERS)
async def show_verify_email_form(context: PageContext) -> None:
    await context.render("registration/verify.html")


@pages("POST /verify-email", USERS, form_handler=show_verify_email_form)
async def verify_email(context: PageContext) -> None:
    await context.send_request("POST /auth/verify-email", context.form.get_non_empty("token"))
    context.redirect("/", "Your email address is verified.")


@pages("POST /verify-email/resend", USERS, form_handler=show_verify_email_form)
async def resend_verification(context: PageContext) -> None:
    await context.send_request("POST /auth/verify-email/resend")
    context.redirect("/verify-email", "Another email is on its way.")


@pages("GET /forgot-password", ANYONE)
async def show_forgot_password_form(context: PageContext) -> None:
    await context.render("registration/forgot.html")


@pages("POST /forgot-password", ANYONE, form_handler=show_forgot_password_form)
async def request_password_reset(context: PageContext) -> None:
    await context.send_request("POST /auth/forgot-password", context.form.get_non_empty("email"))
    context.redirect("/reset-password", "If that address has an account, an email is on its way.")


@pages("GET /reset-password", ANYONE)
async def show_reset_password_form(context: PageContext) -> None:
    await context.render("registration/reset.html")


@pages("POST /reset-password", ANYONE, form_handler=show_reset_password_form)
async def reset_password(context: PageContext) -> None:
    await context.send_request(
        "POST /auth/reset-password", context.form.get_non_empty("token", "password")
    )
    context.redirect("/login", "Your password has changed. Log in with the new one.")
