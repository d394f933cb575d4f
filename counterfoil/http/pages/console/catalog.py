"""Every page of the console."""

from counterfoil.http.pages.console import (
    approvals,
    fees,
    overview,
    records,
    services,
    users,
    wallets,
)

pages = [
    page
    for module in (overview, records, wallets, users, approvals, fees, services)
    for page in module.pages
]
