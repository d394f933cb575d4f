"""The times and the standing that `/verify` reports for a bundle."""

import json

from tests.support.browser import BrowserClient
from tests.support.forms import build_upload, submit_for_verification
from tests.support.harness import ROOT_PASSWORD


def test_a_bundle_shows_utc_and_fails_once_it_is_revoked(demo):
    owner = BrowserClient(demo).log_in(demo.new_user().user["email"], ROOT_PASSWORD)
    owner.open("/attestations")
    owner.submit("/attestations/business", name="Shop", reportingTimezone="Asia/Tokyo")
    records = build_upload(b"id,date,amount,currency\na,2024-03-02T08:00:00,5.00,USD\n")
    owner.submit("/attestations", files=records, period="2024-03", recordsFrom="file")
    path = owner.answer.url.path
    bundle = owner.submit(f"{path}/bundle", everything="on").answer.content
    receipt = json.dumps(json.loads(bundle)["data"]["attestation"]).encode()

    assert "1 Mar 2024, 23:00 UTC" in submit_for_verification(demo, bundle).text
    for document in bundle, receipt:
        verdict = submit_for_verification(demo, document).page.select_one(".alert.good")
        assert "UTC, this ledger has not revoked or superseded it" in verdict.text

    owner.open(path).submit(f"{path}/revoke")
    for document in bundle, receipt:
        lender = submit_for_verification(demo, document)
        assert "Not proved. The attestation was revoked." in lender.text
        assert not lender.page.select(".good")
