import pytest

from tests.features.escrow.support import create_disputed_escrow, create_escrow_through_steps
from tests.support.browser import BrowserClient
from tests.support.harness import ROOT_PASSWORD, get_response_data


@pytest.fixture(scope="module")
def parties(demo):
    return demo.new_user(USD="100.00"), demo.new_user(USD=None)


def test_evidence_goes_to_the_dispute_that_was_just_opened(demo, parties):
    buyer, _ = parties
    milestones = [{"title": "First", "amount": 4}, {"title": "Second", "amount": 6}]
    steps = "accept", "fund", "milestones/1/dispute"
    path = f"/escrows/{create_escrow_through_steps(*parties, *steps, milestones=milestones)['id']}"
    browser = BrowserClient(demo).log_in(buyer.user["email"], ROOT_PASSWORD)
    browser.open(path).submit(f"{path}/milestones/2/dispute", reason="Late")
    assert "Evidence about milestone 2" in browser.text

    filename = "Übergabe " + "x" * 120 + ".docx"
    action = browser.page.select_one("form[action$='/evidence']")["action"]
    browser.submit(action, files={"upload": (filename, b"proof")})
    assert browser.page.find("a", string=filename)
    first, second = (
        get_response_data(buyer.get(f"/inquiries/{milestone['inquiryId']}"))["evidence"]
        for milestone in get_response_data(buyer.get(path))["milestones"]
    )
    assert (first, [file["name"] for file in second]) == ([], [filename])

    assert not browser.open(path).page.select("form[action$='/evidence']")


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("report.xlsx", 'filename="report.xlsx"'),
        ("page.html", 'filename="page.html"'),
        ('../a"; b\\.txt', 'filename=".._a_; b_.txt"'),
        ("é\N{RIGHT-TO-LEFT OVERRIDE}txt.exe", "filename*=UTF-8''%C3%A9_txt.exe"),
    ],
)
def test_evidence_is_downloaded_under_its_name(parties, name, expected):
    buyer, seller = parties
    path = f"/inquiries/{create_disputed_escrow(buyer, seller)[1]}/evidence"
    evidence = get_response_data(buyer.post(path, params={"name": name}, content=b"<p>"))
    headers = seller.get(f"{path}/{evidence['sha256']}").headers
    assert headers["Content-Disposition"].startswith("attachment; ")
    assert headers["Content-Disposition"].endswith(expected)
    assert headers["Content-Type"] == "application/octet-stream"
