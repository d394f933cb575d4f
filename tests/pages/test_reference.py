import pytest

from tests.support.browser import BrowserClient
from tests.support.catalogs import ROUTES


def test_reference_lists_every_route_and_linked_type(demo):
    browser, headings = BrowserClient(demo), set()
    for link in browser.open("/reference").page.select("p.actions a"):
        page = browser.open(link["href"]).page
        headings |= {" ".join(heading.text.split()) for heading in page.select("section h2")}
        targets = {section["id"] for section in page.select("section")}
        assert {anchor["href"][1:] for anchor in page.select("main a[href^='#']")} <= targets
    assert headings == {f"{route.method} {route.path}" for route in ROUTES}
    browser.open("/reference/nothing", 404)


@pytest.mark.requires("escrow")
def test_operation_shows_its_roles_parameters_and_response(demo):
    page = BrowserClient(demo).open("/reference/escrows").page
    operation = " ".join(page.find(id="force_close").get_text(" ").split())
    for expected_text in (
        "Admin, Service, Super admin",
        "Body Award",
        "Answer 202",
        "escrow_id path",
    ):
        assert expected_text in operation
    assert "reason required" in " ".join(page.find(id="Award").text.split())
