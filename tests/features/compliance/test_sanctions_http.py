"""A sanctions hit, from list loading to review. The names are fictional and unique to this file."""

from tests.support.harness import (
    ROOT_PASSWORD,
    get_response_data,
    get_response_error,
    make_unique_name,
)

FROZEN = (422, "WALLET_FROZEN")


def load_sanctions_list(demo, directory, *names):
    rows = [f'{n},"{name}","individual","TEST"' + ",-0- " * 8 for n, name in enumerate(names, 1)]
    for name, text in {"sdn": "\r\n".join(rows), "alt": "", "sdn_comments": ""}.items():
        (directory / f"{name}.csv").write_text(text)
    return demo.cli("sanctions", "load", directory).stdout


def test_a_hit_blocks_transfers_until_it_is_reviewed(
    demo, admin, root, asset_code, open_user_wallet, tmp_path
):
    user, shop = demo.new_user(), demo.service.wallet(asset_code, "5.00")
    wallet, hit_path = open_user_wallet(user, "10.00"), f"/admin/sanctions/hits/{user.user['id']}"

    def rename_user(first, last):
        return get_response_data(
            user.patch("/accounts/me", json={"firstName": first, "lastName": last})
        )

    def post_transfer():
        return user.transfer(wallet, shop, "1.00", asset_code)

    def review_hit(decision):
        return admin.post(
            f"{hit_path}/{decision}",
            json={"version": get_response_data(admin.get(hit_path))["version"]},
        )

    profile, events_before = rename_user("Xiména", "Quintaro"), user.get("/events").json()["data"]
    assert "New hits: 1" in load_sanctions_list(demo, tmp_path, "QUINTARO, Ximena")
    assert (
        get_response_error(post_transfer())
        == get_response_error(demo.service.transfer(shop, wallet, "1.00", asset_code))
        == FROZEN
    )
    assert user.get("/events").json()["data"] == events_before
    assert get_response_data(user.get("/accounts/me")) == profile
    assert get_response_error(user.get(hit_path)) == (403, "FORBIDDEN")
    (pending_hit,) = admin.all("/admin/sanctions/hits", status="PENDING")
    assert [match["listedName"] for match in pending_hit["matches"]] == ["QUINTARO, Ximena"]

    assert get_response_data(review_hit("clear"))["status"] == "CLEARED"
    assert "New hits: 0" in load_sanctions_list(
        demo, tmp_path, "QUINTARO, Ximena", "ZORVANI, Teodrik"
    )
    rename_user("XIMÉNA", "Quintaro")
    get_response_data(post_transfer())

    rename_user("Teodrik", "Zorvani")
    rename_user("Plain", "Name")
    assert get_response_error(post_transfer()) == FROZEN
    assert (
        get_response_error(
            admin.post(f"{hit_path}/clear", json={"version": pending_hit["version"]})
        )[0]
        == 409
    )
    assert get_response_data(review_hit("confirm"))["status"] == "CONFIRMED"
    assert get_response_error(admin.post(f"/admin/users/{user.user['id']}/erasure"))[0] == 409
    approval_response = review_hit("clear")
    assert get_response_error(post_transfer()) == FROZEN
    get_response_data(root.approve(approval_response))
    get_response_data(post_transfer())

    for method, name in (
        ("POST /businesses", "Teodrik Zorvani Ltd"),
        ("PATCH /businesses/me", "Zorvani Teodrik Inc"),
    ):
        assert get_response_data(user.request(*method.split(), json={"name": name}))["name"] == name
        assert get_response_error(post_transfer()) == FROZEN
        get_response_data(review_hit("clear"))

    name_fields = {"firstName": "Zorvani", "lastName": "Teodrik"}
    login = {"email": make_unique_name() + "@example.com", "password": ROOT_PASSWORD}
    for response in (
        demo.client().post("/auth/register", json=name_fields | login),
        demo.service.post(
            "/ledger/customers", json=name_fields | {"externalId": make_unique_name()}
        ),
    ):
        new_user_id = get_response_data(response, 201)["user"]["id"]
        assert (
            get_response_data(admin.get(f"/admin/sanctions/hits/{new_user_id}"))["status"]
            == "PENDING"
        )
