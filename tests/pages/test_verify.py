"""The public page `/verify`."""

import asyncio

import pytest

from counterfoil.audit.note import VerificationError
from counterfoil.domain.catalog import CORE_CATALOG
from counterfoil.http.pages.verifying import UploadVerifier
from tests.support.forms import submit_for_verification
from tests.support.harness import get_response_data


def test_a_back_dated_transaction_shows_both_dates(demo, service):
    legs = (service.wallet(balance="1.00"), "-1.00"), (service.wallet(), "1.00")
    posted = get_response_data(service.journal(*legs, effectiveAt="2026-01-05T09:30:00+02:00"))
    browser = submit_for_verification(
        demo, service.get(f"/transactions/{posted['id']}/receipt").content
    )
    assert "Effective 5 Jan 2026, 07:30 UTC Posted" in browser.text
    assert browser.page("time")[1]["datetime"] == posted["createdAt"]


@pytest.mark.parametrize("document", [b'{"attestation": {}}', b'{"data": 1}', b"null", b"\xff"])
def test_without_a_document_verifier_only_receipts_are_recognised(document):
    verifier = UploadVerifier(None, CORE_CATALOG, [])
    with pytest.raises(VerificationError, match="this is not a receipt:"):
        asyncio.run(verifier.verify_document(document))
