"""The attestations feature, through its forms."""

import pytest

from tests.support.forms import (
    MARKUP,
    build_upload,
    create_parties,
    get_invalid_field,
    log_in_browser,
    submit_for_verification,
)
from tests.support.harness import get_response_data

parties = pytest.fixture(create_parties, name="parties", scope="module")


REVENUE = b"id,date,amount,currency\na,2024-03-01,1200.50,USD\nb,2024-03-02,30.00,USD\n"


def test_attestation_is_created_verified_superseded_and_revoked(demo, parties):
    browser = parties[3].open("/attestations").submit("/attestations/business", name=MARKUP)
    browser.submit("/attestations", 400, files=build_upload(REVENUE), period="2024-03")
    assert get_invalid_field(browser) == "recordsFrom"
    browser.submit(
        "/attestations", files=build_upload(REVENUE), period="2024-03", recordsFrom="file"
    )
    path = browser.answer.url.path

    def download_bundle(**options):
        return browser.open(path).submit(f"{path}/bundle", **options).answer.content

    partial_bundle = download_bundle(recordIds="b\r\n")
    lender = submit_for_verification(demo, partial_bundle)
    assert f"Verified: {MARKUP} attested 2024-03 (UTC), version 1." in lender.text
    assert "1,230.50" in lender.text
    assert "1 of 2 records are disclosed" in lender.text
    assert "1,200.50" not in lender.text
    assert (
        "add up to the totals"
        in submit_for_verification(demo, download_bundle(everything="on")).text
    )
    assert b'\\"3000\\"' in partial_bundle
    assert (
        "Not proved"
        in submit_for_verification(demo, partial_bundle.replace(b'\\"3000\\"', b'\\"9000\\"')).text
    )

    assert (
        "Version 2"
        in browser.open(path)
        .submit(f"{path}/supersede", files=build_upload(REVENUE), recordsFrom="file")
        .text
    )
    assert "Revoked" in browser.submit(f"{browser.answer.url.path}/revoke").text
    assert (
        "Not proved. The attestation was superseded."
        in submit_for_verification(demo, partial_bundle).text
    )
    assert (
        "Not proved. The attestation was superseded."
        in submit_for_verification(demo, download_bundle()).text
    )
    parties[2].open(path, 404)


def test_the_ledgers_own_records_can_be_attested(demo):
    user = demo.new_user(USD=None)
    payment = get_response_data(
        demo.new_user(USD="50.00").transfer(None, user.user["email"], "12.00")
    )
    browser = (
        log_in_browser(demo, user).open("/attestations").submit("/attestations/business", name="A")
    )
    assert "USD 12.00" in browser.submit("/attestations", period=payment["createdAt"][:7]).text
