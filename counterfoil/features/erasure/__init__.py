"""Erasure of a user's personal data."""

from counterfoil.feature import Feature
from counterfoil.features.erasure.domain import (
    Erasure,
    ErasureBegun,
    ErasureFinished,
    Redacted,
    UserErased,
)
lazy from counterfoil.features.erasure.cli import erase_user
lazy from counterfoil.features.erasure.commands import EraseUser
lazy from counterfoil.features.erasure.http import routes
lazy from counterfoil.features.erasure.pages import FRAGMENTS
lazy from counterfoil.features.erasure.pages import pages as erasure_pages
lazy from counterfoil.features.erasure.presentation import ErasurePresentation
lazy from counterfoil.features.erasure.tasks import ERASE

feature = Feature(
    name="erasure",
    aggregates=[Erasure],
    events=[ErasureBegun, ErasureFinished, Redacted, UserErased],
    commands=lambda: [EraseUser],
    policies=lambda: [ErasurePresentation],
    routes=lambda: routes,
    pages=lambda: erasure_pages,
    template_package=__name__,
    fragments=lambda: FRAGMENTS,
    tasks=lambda: [ERASE],
    cli_commands={"users erase": lambda: erase_user},
)
