"""Receipts, on the public verification page."""

import json

import pytest

from tests.support.forms import (
    MARKUP,
    create_parties,
    submit_for_verification,
)
from tests.support.harness import get_response_data

parties = pytest.fixture(create_parties, name="parties", scope="module")


def test_receipt_is_verified_by_the_page_and_by_the_displayed_command(demo, parties, tmp_path):
    buyer, seller, *_ = parties
    transaction = get_response_data(
        buyer.transfer(None, seller.user["email"], "12.34", description=MARKUP)
    )
    receipt = buyer.get(f"/transactions/{transaction['id']}/receipt")
    browser = submit_for_verification(demo, receipt.content)
    assert "Credit 12.34 USD" in browser.text
    assert MARKUP in browser.text

    (file := tmp_path / "receipt.json").write_bytes(receipt.content)
    command = browser.page("pre")[-2].text.replace("FILE", str(file)).split()
    assert demo.cli(*command[1:]).stdout.splitlines()[0] in browser.text

    altered = get_response_data(receipt) | {
        "record": get_response_data(receipt)["record"].replace("1234", "9234")
    }
    assert "has been altered" in submit_for_verification(demo, json.dumps(altered).encode()).text


@pytest.mark.parametrize(
    "invalid_document", [b"", b"\xff", b"[1]", b'{"data":' * 9999, b'{"record":1}'], ids=len
)
def test_invalid_document_is_reported_as_not_proved(demo, invalid_document):
    assert "Not proved" in submit_for_verification(demo, invalid_document).text
