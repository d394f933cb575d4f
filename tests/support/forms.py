"""Helpers for tests that submit forms."""

from tests.support.browser import BrowserClient
from tests.support.harness import ROOT_PASSWORD

MARKUP = '<b id="typed">x</b>'


def log_in_browser(demo, user):
    return BrowserClient(demo).log_in(user.user["email"], ROOT_PASSWORD)


def build_upload(content, name="file.csv"):
    """Build the `files` argument that uploads `content` as the file `name`."""
    return {"upload": (name, content)}


def get_invalid_field(browser):
    return browser.page.select_one("[aria-invalid]")["name"]


def submit_for_verification(demo, document):
    """Upload `document` to the public verification page, and return the browser."""
    return (
        BrowserClient(demo)
        .open("/verify")
        .submit("/verify", files=build_upload(document, "a.json"))
    )


def create_parties(demo):
    """Return a buyer's and a seller's API clients, then their browsers."""
    users = demo.new_user(USD="1000.00"), demo.new_user(USD=None)
    return *users, *(log_in_browser(demo, user) for user in users)
