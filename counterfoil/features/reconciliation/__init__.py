"""Comparison of a wallet with a bank's statement."""

from counterfoil.feature import Feature
lazy from counterfoil.features.reconciliation.cli import reconcile as reconcile_command
lazy from counterfoil.features.reconciliation.http import routes

feature = Feature(
    name="reconciliation",
    routes=lambda: routes,
    cli_commands={"reconcile": lambda: reconcile_command},
)
