import pytest

from counterfoil.http.pages.client import ApiError
from counterfoil.http.pages.error_text import format_error
from tests.support.browser import BrowserClient
from tests.support.catalogs import FEATURES
from tests.support.harness import ROOT_PASSWORD

SELECTORS = FEATURES.collect(lambda feature: feature.error_texts)
MESSAGE = "wallet myShop is already {FROZEN}"


@pytest.mark.parametrize(
    ("code", "field", "details", "expected"),
    [
        ("VALIDATION_ERROR", "items[0].firstName", {"reason": "is {odd}"}, "first name is {odd}"),
        ("VALIDATION_ERROR", "payAt", {"constraint": "type"}, "pay at is not valid"),
        (
            "INVALID_STATE",
            None,
            {"resource": "hit", "status": "CLEARED"},
            "this hit is already cleared",
        ),
        (
            "INVALID_STATE",
            None,
            {"cause": "notCancellable", "resource": "payroll", "status": "PARTIALLY_COMPLETED"},
            "a payroll that is partially completed cannot be cancelled",
        ),
        ("INVALID_STATE", None, {"cause": "totpDisabled"}, "two-factor login is not on"),
        (
            "KYC_REQUIRED",
            "amount",
            {"limit": "5.00", "currency": "USD", "windowDays": 30, "kycStatus": "NOT_STARTED"},
            "paying more than 5.00 USD in 30 days needs a verified identity,"
            " and the payer's identity has not been checked",
        ),
        ("INVALID_STATE", None, {"cause": "addedByFeature"}, MESSAGE),
        ("WALLET_FROZEN", "walletId", {}, MESSAGE),
    ],
)
def test_error_text_is_built_without_parsing_the_message(code, field, details, expected):
    error = ApiError(400, {"code": code, "message": MESSAGE, "field": field, "details": details})
    assert format_error(error, selectors=SELECTORS) == expected


def test_field_error_uses_the_label_of_its_input(demo):
    visitor = BrowserClient(demo).open("/register")
    typed = {"email": "nobody@example.com", "password": ROOT_PASSWORD, "lastName": "User"}
    for name, expected in {
        "": "First name must be filled in.",
        "x" * 256: "First name can have 255 characters at most.",
        "a\tb": "First name must be text without control characters.",
    }.items():
        visitor.submit("/register", 400, firstName=name, **typed)
        assert visitor.page.select_one(".wrong").text == expected
