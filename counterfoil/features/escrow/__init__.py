"""Escrows, with milestones and disputes."""

from counterfoil.feature import Feature
from counterfoil.features.escrow.domain import escrow, fee, inquiry
lazy from counterfoil.features.escrow.cli import print_escrow_report
lazy from counterfoil.features.escrow.commands.terms import SetEscrowFee
lazy from counterfoil.features.escrow.commands.transitions import ForceClose, ReturnFunds
lazy from counterfoil.features.escrow.dashboard import EscrowsSection
lazy from counterfoil.features.escrow.demo import EscrowDemo
lazy from counterfoil.features.escrow.deposits import EscrowDeposits
lazy from counterfoil.features.escrow.http.deposits import routes as deposits_routes
lazy from counterfoil.features.escrow.http.escrows import routes as escrows_routes
lazy from counterfoil.features.escrow.http.inquiries import routes as inquiries_routes
lazy from counterfoil.features.escrow.http.reports import routes as reports_routes
lazy from counterfoil.features.escrow.lifecycle import EscrowLifecycle
lazy from counterfoil.features.escrow.monitoring import EscrowMonitoring
lazy from counterfoil.features.escrow.pages.console import FRAGMENTS as CONSOLE_FRAGMENTS
lazy from counterfoil.features.escrow.pages.console import pages as console_pages
lazy from counterfoil.features.escrow.pages.escrows import FRAGMENTS, NAVIGATION, select_error_text
lazy from counterfoil.features.escrow.pages.escrows import pages as escrow_pages
lazy from counterfoil.features.escrow.presentation import EscrowPresentation
lazy from counterfoil.features.escrow.projections import ESCROW_DAYS
lazy from counterfoil.features.escrow.tasks import FIRE_TIMERS
lazy from counterfoil.features.escrow.wordings import NOTIFICATION_TEMPLATES

feature = Feature(
    name="escrow",
    requires=["custody"],
    aggregates=[escrow.Escrow, fee.EscrowFee, inquiry.Inquiry],
    events=[
        escrow.EscrowCreated,
        escrow.EscrowDecided,
        escrow.EscrowMoved,
        escrow.EscrowPrepaid,
        fee.EscrowFeeSet,
        inquiry.EvidenceAdded,
        inquiry.InquiryClosed,
        inquiry.InquiryCreated,
        inquiry.MessageAdded,
    ],
    commands=lambda: [SetEscrowFee, ForceClose, ReturnFunds],
    policies=lambda: [
        EscrowDemo,
        EscrowDeposits,
        EscrowLifecycle,
        EscrowPresentation,
        EscrowMonitoring,
        EscrowsSection,
    ],
    projections=lambda: [ESCROW_DAYS],
    routes=lambda: [*escrows_routes, *inquiries_routes, *deposits_routes, *reports_routes],
    pages=lambda: [*escrow_pages, *console_pages],
    template_package=__name__,
    navigation=lambda: NAVIGATION,
    fragments=lambda: [*FRAGMENTS, *CONSOLE_FRAGMENTS],
    error_texts=lambda: [select_error_text],
    tasks=lambda: [FIRE_TIMERS],
    cli_commands={"report escrows": lambda: print_escrow_report},
    notifications=lambda: NOTIFICATION_TEMPLATES,
)
