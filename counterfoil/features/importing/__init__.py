"""Imports of transactions from files."""

from counterfoil.feature import Feature
lazy from counterfoil.features.importing.cli import import_file
lazy from counterfoil.features.importing.http import routes

feature = Feature(
    name="importing",
    routes=lambda: routes,
    cli_commands={"import": lambda: import_file},
)
