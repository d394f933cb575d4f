"""Wallet names in paths, queries and bodies, and what follows a rename."""

from urllib.parse import quote

import pytest

from tests.support.harness import get_response_data, get_response_error, make_unique_name


@pytest.fixture
def root_name():
    return make_unique_name("names")


@pytest.mark.parametrize("segment", ["a/b", "a/balance", "100%", "%2F", "a b+c", "é?#", "a/"])
def test_encoded_name_addresses_the_wallet(service, root_name, segment):
    name = f"{root_name}:{segment}"
    wallet_id, encoded_name = service.wallet(name=name), quote(name, safe="")
    assert get_response_data(service.get(f"/ledger/wallets/{encoded_name}"))["id"] == wallet_id
    assert service.balance(encoded_name, "walletId") == wallet_id
    assert get_response_data(service.post(f"/ledger/wallets/{encoded_name}/close"))["name"] == name


def test_retry_is_replayed_after_its_name_moved_to_another_wallet(service, root_name):
    old_name, path = f"{root_name}:old", f"/ledger/wallets/{root_name}:old"
    wallet_id, receiver_id = service.wallet(name=old_name, balance="9"), service.wallet()

    def send_requests():
        responses = (
            service.transfer(old_name, receiver_id, "1", key=f"{root_name}-transfer"),
            service.command(path, {"name": f"{root_name}:new"}, f"{root_name}-rename", "PATCH"),
        )
        return list(map(get_response_data, responses))

    expected = send_requests()
    assert send_requests() == expected
    new_wallet_id = service.wallet(name=old_name)
    assert send_requests() == expected
    assert service.balance(old_name, "walletId") == new_wallet_id != wallet_id
    assert len(service.all("/transactions/history", walletId=f"{root_name}:new", limit=1)) == 2


def test_name_of_another_users_wallet_is_indistinguishable_from_a_missing_one(
    demo, service, root_name
):
    user, name = demo.new_user(USD="5"), f"{root_name}:shop"
    own_wallet = user.own_wallets()["USD"]

    def collect_errors():
        responses = (
            user.get(f"/accounts/wallets/{name}/balance"),
            user.get(f"/accounts/wallets/{name}/statement"),
            user.get("/transactions/history", params={"walletId": name}),
            user.transfer(None, name, "1"),
            user.transfer(name, own_wallet["id"], "1"),
        )
        return [(response.status_code, response.json()["error"]) for response in responses]

    expected = collect_errors()
    wallet_id = service.wallet(name=name)
    assert collect_errors() == expected
    assert {status for status, _ in expected} == {404}
    get_response_data(user.transfer(own_wallet["name"], wallet_id, "1"))
    assert user.balance(own_wallet["name"]) == service.balance(own_wallet["id"])
    patch = {"metadata": {"risk": "high"}}
    get_response_data(service.patch(f"/ledger/wallets/{own_wallet['id']}", json=patch))
    assert "metadata" not in user.own_wallets()["USD"]


def test_main_wallet_stays_open(service, root_name):
    customer = get_response_data(service.post("/ledger/customers", json={"externalId": root_name}))
    wallet_id = service.wallet(ownerId=customer["user"]["id"])
    response = service.post(f"/ledger/wallets/{wallet_id}/close")
    assert get_response_error(response) == (409, "INVALID_STATE")
    assert "main wallet" in response.text


def test_key_with_a_prefix_stays_inside_it(service, new_key, root_name):
    client, outside_name = new_key(walletPrefix=f"{root_name}:in:"), f"{root_name}:out:1"
    inside_path = f"/ledger/wallets/{service.wallet(name=f'{root_name}:in:1', balance='2')}"

    def collect_errors():
        responses = (
            client.get(f"/ledger/wallets/{outside_name}"),
            client.get("/ledger/holds", params={"walletId": outside_name}),
            client.patch(f"/ledger/wallets/{outside_name}", json={"name": f"{root_name}:in:2"}),
            client.post(f"/ledger/wallets/{outside_name}/close"),
            client.transfer(f"{root_name}:in:1", outside_name, "1"),
            client.patch(inside_path, json={"name": outside_name}),
        )
        return [(response.status_code, response.json()["error"]) for response in responses]

    expected = collect_errors()
    service.wallet(name=outside_name, balance="5")
    assert collect_errors() == expected
    assert [status for status, _ in expected] == [404] * 5 + [403]
    get_response_data(client.patch(inside_path, json={"name": f"{root_name}:in:2"}))
    for query in {}, {"pattern": f"{root_name}:*"}:
        (total,) = get_response_data(client.get("/ledger/balances", params=query))
        assert (total["walletCount"], total["balance"]) == (1, "2.00")


def test_approval_applies_to_the_wallet_that_had_the_name(service, admin, root, root_name):
    wallet_id = service.wallet(name=root_name)
    request = admin.patch(f"/admin/wallets/{root_name}/limit", json={"overdraftLimit": 7})
    get_response_data(service.patch(f"/ledger/wallets/{root_name}", json={"name": f"{root_name}2"}))
    service.wallet(name=root_name)
    get_response_data(root.approve(request))
    wallets = service.all("/ledger/wallets", prefix=root_name)
    assert [(w["id"] == wallet_id, w["overdraftLimit"]) for w in wallets] == [
        (False, "0.00"),
        (True, "7.00"),
    ]


def test_reports_and_events_follow_a_rename(service, admin, root_name):
    old_name, new_name = f"Old{root_name}:a", f"New{root_name}:a"
    wallet_id = service.wallet(name=old_name, balance="3")
    position = service.all("/transactions/history", walletId=wallet_id)[0]["position"]
    get_response_data(service.patch(f"/ledger/wallets/{wallet_id}", json={"name": new_name}))
    for path, query in (
        (f"/accounts/wallets/{wallet_id}/statement", {}),
        ("/reports/trial-balance", {}),
        ("/reports/trial-balance/level", {"prefix": f"New{root_name}"}),
        ("/reports/beancount", {}),
        ("/admin/names", {"ids": wallet_id}),
        ("/events", {"topics": "wallet.renamed", "after": position}),
    ):
        client = service if path == "/events" else admin
        response = client.get(path, params=query)
        assert new_name in response.text, (path, response.text[:200])
        assert old_name not in response.text, path
    response = service.get(f"/ledger/wallets/{old_name}")
    assert get_response_error(response) == (404, "NOT_FOUND")
