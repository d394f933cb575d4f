"""`counterfoil attestation`: verify a business's attestation bundle offline."""

from typing import BinaryIO

import click

from counterfoil.audit.note import VerificationError
from counterfoil.cli import output, parameters, seals
from counterfoil.features.attestations.audit.bundle import VerifiedBundle, verify_bundle
from counterfoil.features.attestations.views import findings
from counterfoil.features.attestations.views.attestations import build_record_view, build_total_view

_MAX_PRINTED_RECORDS = 20


@click.group()
def attestation() -> None:
    """Check revenue attestations."""


@attestation.command("verify")
@click.argument("file", type=click.File("rb"))
@seals.trusted_keys_option
@parameters.json_option
def verify_bundle_file(file: BinaryIO, keys: tuple[str, ...], as_json: bool) -> None:
    """Verify the bundle in FILE, with no server or database."""
    try:
        bundle = verify_bundle(file.read(), keys)
    except VerificationError as error:
        if as_json:
            output.print_json({"ok": False, "reason": str(error)})
        raise
    end_reason = findings.describe_invalidation(bundle.attestation)
    if as_json:
        output.print_json(
            {"ok": not end_reason, "reason": end_reason, **_build_json_report(bundle)}
        )
    elif not end_reason:
        _print_verified_bundle(bundle)
    if end_reason:
        raise VerificationError(end_reason)


def _build_json_report(bundle: VerifiedBundle) -> dict[str, object]:
    claim = bundle.attestation
    return {
        "id": claim.id,
        "businessId": claim.business,
        "name": bundle.name,
        "period": claim.period,
        "timezone": claim.timezone,
        "version": claim.number,
        "createdAt": claim.created_at,
        "asOf": bundle.as_of,
        "origin": bundle.checkpoint.origin,
        "source": claim.source,
        "root": claim.root,
        "count": claim.count,
        "totals": [build_total_view(total) for total in claim.totals],
        "totalsChecked": bundle.complete,
        "caveats": bundle.list_caveats(),
        "records": [build_record_view(leaf, claim) for leaf in bundle.records],
    }


def _print_verified_bundle(bundle: VerifiedBundle) -> None:
    claim, record_count = bundle.attestation, len(bundle.records)
    click.echo(output.escape_unprintable(findings.describe_verified_bundle(bundle)))
    click.echo(
        f"This holds as of {bundle.as_of}, when business {claim.business}"
        f" attested it in {bundle.checkpoint.origin}.\n"
    )
    totals = map(build_total_view, claim.totals)
    output.print_table(
        ["Currency", "Payments>", "Refunds>", "Net>"],
        [(total.currency, total.payments, total.refunds, total.net) for total in totals],
    )
    click.echo(f"\n{findings.describe_disclosure(bundle)}")
    if record_count > _MAX_PRINTED_RECORDS:
        click.echo("--json lists them.")
    elif record_count:
        records = [build_record_view(leaf, claim) for leaf in bundle.records]
        output.print_table(
            ["Date", "Id", "Type", "Amount>", "Currency"],
            sorted(
                (record.date, record.id, record.type, record.amount, record.currency)
                for record in records
            ),
        )
    click.echo("\n" + "\n".join(bundle.list_caveats()))
