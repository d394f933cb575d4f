"""Logins: passwords, sessions, TOTP, registration and email verification."""

from counterfoil.feature import Feature
from counterfoil.features.identity.domain import (
    EmailVerified,
    JwtKeyRotated,
    JwtKeys,
    PasswordChanged,
    RecoveryCodeUsed,
    RefreshReused,
    TotpDisabled,
    TotpEnabled,
    TotpOffered,
    TotpUsed,
)
lazy from counterfoil.features.identity.cli_init import init
lazy from counterfoil.features.identity.cli_keys import rotate_jwt_key
lazy from counterfoil.features.identity.cli_users import (
    create_user,
    print_setup_code,
    reset_password,
    reset_totp,
    vouch_for_email,
)
lazy from counterfoil.features.identity.commands.credentials import Vouch
lazy from counterfoil.features.identity.erasure import DeleteSessionsPolicy
lazy from counterfoil.features.identity.http.auth import routes as auth_routes
lazy from counterfoil.features.identity.http.totp import routes as totp_routes
lazy from counterfoil.features.identity.http.users import routes as user_routes
lazy from counterfoil.features.identity.onboarding import SetupCodePolicy
lazy from counterfoil.features.identity.pages.fragments import (
    FRAGMENTS,
    NAVIGATION,
    select_error_text,
)
lazy from counterfoil.features.identity.pages.fragments import pages as fragment_pages
lazy from counterfoil.features.identity.pages.login import pages as login_pages
lazy from counterfoil.features.identity.pages.registration import pages as registration_pages
lazy from counterfoil.features.identity.pages.settings import pages as settings_pages
lazy from counterfoil.features.identity.pages.two_factor import pages as two_factor_pages
lazy from counterfoil.features.identity.policies import SessionAuthentication
lazy from counterfoil.features.identity.presentation import IdentityPresentation
lazy from counterfoil.features.identity.settings import IdentitySettings
lazy from counterfoil.features.identity.tasks import MAIL
lazy from counterfoil.features.identity.wordings import NOTIFICATION_TEMPLATES

feature = Feature(
    name="identity",
    aggregates=[JwtKeys],
    events=[
        EmailVerified,
        JwtKeyRotated,
        PasswordChanged,
        RecoveryCodeUsed,
        RefreshReused,
        TotpDisabled,
        TotpEnabled,
        TotpOffered,
        TotpUsed,
    ],
    commands=lambda: [Vouch],
    policies=lambda: [
        DeleteSessionsPolicy,
        SetupCodePolicy,
        SessionAuthentication,
        IdentityPresentation,
    ],
    routes=lambda: [*auth_routes, *totp_routes, *user_routes],
    pages=lambda: [
        *login_pages,
        *registration_pages,
        *settings_pages,
        *two_factor_pages,
        *fragment_pages,
    ],
    template_package=__name__,
    navigation=lambda: NAVIGATION,
    fragments=lambda: FRAGMENTS,
    error_texts=lambda: [select_error_text],
    tasks=lambda: [MAIL],
    cli_commands={
        "init": lambda: init,
        "users create": lambda: create_user,
        "users reset-password": lambda: reset_password,
        "users reset-totp": lambda: reset_totp,
        "users setup-code": lambda: print_setup_code,
        "users vouch": lambda: vouch_for_email,
        "keys rotate-jwt": lambda: rotate_jwt_key,
    },
    settings=lambda: [IdentitySettings],
    notifications=lambda: NOTIFICATION_TEMPLATES,
)
