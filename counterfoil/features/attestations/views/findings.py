"""Verification results for bundles, as text for the CLI and the public page."""

from counterfoil.features.attestations.audit.bundle import VerifiedBundle
from counterfoil.features.attestations.domain.attestation import Attestation


def describe_verified_bundle(bundle: VerifiedBundle) -> str:
    attestation, name = bundle.attestation, bundle.name or "A business"
    return (
        f"Verified: {name} attested {attestation.period} ({attestation.timezone}),"
        f" version {attestation.number}."
    )


def describe_disclosure(bundle: VerifiedBundle) -> str:
    disclosed_count, record_count = len(bundle.records), bundle.attestation.count
    totals_clause = ", and they add up to the totals" if bundle.complete else ""
    return (
        f"{disclosed_count:,} of {record_count:,} records are disclosed and proved{totals_clause}."
    )


def describe_invalidation(attestation: Attestation) -> str | None:
    """Return why `attestation` is no longer valid, or None if it is live."""
    standing = attestation.standing
    return None if standing == "LIVE" else f"the attestation was {standing.lower()}"
