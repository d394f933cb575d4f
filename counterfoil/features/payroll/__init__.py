"""Payroll jobs."""

from counterfoil.feature import Feature
from counterfoil.features.payroll.domain import duplicates, payroll
lazy from counterfoil.features.payroll.demo import PayrollDemo
lazy from counterfoil.features.payroll.erasure import RelistSheetPolicy
lazy from counterfoil.features.payroll.http import routes
lazy from counterfoil.features.payroll.pages import NAVIGATION, select_error_text
lazy from counterfoil.features.payroll.pages import pages as payroll_pages
lazy from counterfoil.features.payroll.presentation import PayrollPresentation
lazy from counterfoil.features.payroll.tasks import PAY
lazy from counterfoil.features.payroll.wordings import NOTIFICATION_TEMPLATES

feature = Feature(
    name="payroll",
    aggregates=[payroll.Payroll, payroll.Relisting, duplicates.PayrollIndex],
    events=[
        payroll.PayrollEnded,
        payroll.PayrollSubmitted,
        payroll.SheetListed,
        payroll.SheetRelisted,
        payroll.SheetSettled,
    ],
    policies=lambda: [PayrollDemo, RelistSheetPolicy, PayrollPresentation],
    routes=lambda: routes,
    pages=lambda: payroll_pages,
    template_package=__name__,
    navigation=lambda: NAVIGATION,
    error_texts=lambda: [select_error_text],
    tasks=lambda: [PAY],
    notifications=lambda: NOTIFICATION_TEMPLATES,
)
