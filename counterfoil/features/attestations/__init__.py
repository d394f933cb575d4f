"""Businesses, and attestations of their revenue that a lender can verify."""

from counterfoil.feature import Feature
from counterfoil.features.attestations.domain import attestation, business
lazy from counterfoil.features.attestations.anchors import AttestationRoots
lazy from counterfoil.features.attestations.cli import attestation as attestation_command
lazy from counterfoil.features.attestations.demo import AttestationsDemo
lazy from counterfoil.features.attestations.erasure import CloseBusinessPolicy
lazy from counterfoil.features.attestations.http.attestations import routes as attestations_routes
lazy from counterfoil.features.attestations.http.businesses import routes as businesses_routes
lazy from counterfoil.features.attestations.http.businesses import tenant_routes
lazy from counterfoil.features.attestations.pages import FRAGMENTS, NAVIGATION, select_error_text
lazy from counterfoil.features.attestations.pages import pages as attestations_pages
lazy from counterfoil.features.attestations.presentation import AttestationsPresentation
lazy from counterfoil.features.attestations.screening import BusinessNamePolicy
lazy from counterfoil.features.attestations.tasks import REMIND
lazy from counterfoil.features.attestations.verification import BundleVerifier
lazy from counterfoil.features.attestations.wordings import NOTIFICATION_TEMPLATES

feature = Feature(
    name="attestations",
    requires=["anchoring"],
    aggregates=[attestation.Attestation, business.Business],
    events=[
        attestation.AttestationMade,
        attestation.AttestationRevoked,
        attestation.AttestationSuperseded,
        business.BusinessChanged,
        business.BusinessClosed,
        business.BusinessCreated,
        business.PeriodEnded,
        business.SuspensionSet,
    ],
    policies=lambda: [
        AttestationsDemo,
        CloseBusinessPolicy,
        BusinessNamePolicy,
        BundleVerifier,
        AttestationRoots,
        AttestationsPresentation,
    ],
    routes=lambda: [*businesses_routes, *tenant_routes, *attestations_routes],
    pages=lambda: attestations_pages,
    template_package=__name__,
    navigation=lambda: NAVIGATION,
    fragments=lambda: FRAGMENTS,
    error_texts=lambda: [select_error_text],
    tasks=lambda: [REMIND],
    cli_commands={"attestation": lambda: attestation_command},
    notifications=lambda: NOTIFICATION_TEMPLATES,
)
