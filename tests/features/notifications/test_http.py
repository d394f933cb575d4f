import pytest

from tests.support.harness import get_mail_body, get_response_data, get_response_error, wait_until


@pytest.fixture(scope="module")
def erin(demo):
    return demo.new_user()


def list_titles(user, **query):
    return [notification["title"] for notification in user.all("/notifications", **query)]


def mark_read(user, **body):
    """Mark the notifications that `body` selects as read. Return the unread count."""
    return get_response_data(user.post("/notifications/read", json=body))["unread"]


def set_preferences(user, **preferences):
    return user.put("/notifications/preferences", json={"preferences": preferences})


def test_both_parties_are_notified_in_app_and_by_email(
    demo, erin, dave, open_user_wallet, asset_code
):
    open_user_wallet(erin, "50.00")
    get_response_data(
        erin.transfer(
            None, open_user_wallet(dave), "7.50", asset_code, description="<b>{{ 1 + 1 }}</b>"
        )
    )

    assert list_titles(erin, limit=1)[:2] == [
        f"You paid 7.50 {asset_code}",
        f"You received 50.00 {asset_code}",
    ]
    notification = get_response_data(dave.get("/notifications"))[0]
    expected_lines = [
        f"7.50 {asset_code} was paid into your wallet.",
        "Description: <b>{{ 1 + 1 }}</b>",
    ]
    [mail] = wait_until(
        lambda: [m for m in demo.mail(dave.user["email"]) if asset_code in m["Subject"]]
    )
    assert mail["Subject"] == notification["title"] == f"You received 7.50 {asset_code}"
    assert (
        get_mail_body(mail).strip().splitlines()
        == notification["body"].splitlines()
        == expected_lines
    )
    assert "&lt;b&gt;{{ 1 + 1 }}&lt;/b&gt;" in get_mail_body(mail, "html")
    assert f"kept in {demo.folder / 'data' / 'mail'}" in demo.log_path.read_text()


def test_mark_read_affects_only_own_existing_notifications(
    erin, dave, service, open_user_wallet, asset_code
):
    assert mark_read(erin, through=2**53) == 0
    wallet = open_user_wallet(erin)
    for amount in "123":
        service.fund(wallet, amount, asset_code)
    third, second, first = (
        notification["id"] for notification in get_response_data(erin.get("/notifications"))[:3]
    )

    mark_read(dave, ids=[first, third])
    assert get_response_data(erin.get("/notifications/unread")) == {"unread": 3}
    assert mark_read(erin, ids=[second]) == mark_read(erin, ids=[second]) == 2
    assert [
        notification["read"] for notification in get_response_data(erin.get("/notifications"))[:3]
    ] == [
        False,
        True,
        False,
    ]
    assert mark_read(erin, through=first) == 1
    assert list_titles(erin, unread=True) == [f"You received 3.00 {asset_code}"]
    assert get_response_error(erin.post("/notifications/read", json={}))[0] == 400


def test_preferences_are_updated_independently(erin, open_user_wallet):
    open_user_wallet(erin, "1")
    get_response_data(set_preferences(erin, payments={"inApp": False}))
    get_response_data(set_preferences(erin, salary={"email": False}))
    assert list_titles(erin) == []

    get_response_data(set_preferences(erin, payments={"inApp": True}))
    assert list_titles(erin)
    preferences = get_response_data(erin.get("/notifications/preferences"))["preferences"]
    assert preferences["payments"] == {"inApp": True, "email": True}
    assert preferences["salary"] == {"inApp": True, "email": False}
    for invalid_preferences in (
        {"security": {"email": False}},
        {"gossip": {}},
        {"salary": {"fax": True}},
    ):
        assert get_response_error(set_preferences(erin, **invalid_preferences))[0] == 400


def test_reversal_is_not_notified_as_a_payment(erin, service, open_user_wallet, asset_code):
    wallet = open_user_wallet(erin, "9.00")
    [funding] = get_response_data(erin.get("/transactions/history", params={"walletId": wallet}))
    get_response_data(
        service.command(f"/admin/transactions/{funding['id']}/reverse", {"reason": "Bounced"})
    )
    assert list_titles(erin)[0] == f"A reversal took back 9.00 {asset_code}"
