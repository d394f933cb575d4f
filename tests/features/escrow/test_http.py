import time

import pytest

from tests.support.harness import (
    build_clock_offset_sql,
    get_response_data,
    get_response_error,
    wait_until,
)


@pytest.fixture
def create_escrow(carol, dave, asset_code, open_user_wallet):
    """Return a function that opens Carol's escrow with Dave, runs `steps` and returns its path."""
    open_user_wallet(carol, "1000.00")

    def create(*steps, **fields):
        body = {"title": "A bicycle", "amount": 100, "currency": asset_code, **fields}
        escrow = get_response_data(
            carol.command("/escrows", {"sellerEmail": dave.user["email"], **body}), 201
        )
        for action in steps:
            party = carol if action in ("fund", "approve", "dispute") else dave
            get_response_data(
                party.post(f"/escrows/{escrow['id']}/{action}", json={"reason": "As agreed"})
            )
        return f"/escrows/{escrow['id']}"

    return create


def test_fees_cannot_be_sent_to_an_escrows_wallet(service, carol, asset_code, create_escrow):
    """An escrow wallet would reject the fee posting, so every transfer would fail."""
    fields = {"flat": 1, "walletId": get_response_data(carol.get(create_escrow()))["walletId"]}
    assert get_response_error(service.put(f"/admin/fees/{asset_code}", json=fields)) == (
        409,
        "INVALID_STATE",
    )


def test_offer_by_user_id_does_not_reveal_the_email_address(carol, dave, create_escrow):
    """A user id is not secret: every receipt shows the sender's id."""
    path, address = create_escrow(sellerEmail=None, sellerId=dave.user["id"]), dave.user["email"]
    assert address not in carol.get(path).text
    assert get_response_data(dave.get(path))["buyerEmail"] == carol.user["email"]
    assert get_response_data(carol.get(create_escrow()))["sellerEmail"] == address
    get_response_data(dave.post(path + "/accept"))
    assert get_response_data(carol.get(path))["sellerEmail"] == address

    declined_path = create_escrow("cancel", sellerEmail=None, sellerId=dave.user["id"])
    assert address not in carol.get(declined_path).text


DELIVERY_STEPS = ("accept", "fund", "start", "deliver")


def count_successes(responses):
    assert {response.status_code for response in responses} <= {200, 409}
    return sum(response.is_success for response in responses)


def test_escrow_lifecycle_from_offer_to_release(
    demo, carol, dave, service, asset_code, create_escrow
):
    path = create_escrow(*DELIVERY_STEPS)
    escrow = get_response_data(carol.get(path))
    assert (escrow["fee"], escrow["heldAmount"]) == ("1.00", "100.00")
    assert (escrow["actions"], get_response_data(dave.get(path))["actions"]) == (
        ["approve", "dispute"],
        ["dispute"],
    )
    assert get_response_error(demo.corporate().get(path)) == (404, "NOT_FOUND")
    debit_response = service.journal((escrow["walletId"], "-1"), (service.wallet(asset_code), "1"))
    assert get_response_error(debit_response) == (409, "INVALID_STATE")

    completed_escrow = get_response_data(carol.post(path + "/approve"))

    assert (completed_escrow["status"], completed_escrow["releasedAmount"]) == (
        "COMPLETED",
        "99.00",
    )
    assert [party.own_wallets()[asset_code]["balance"] for party in (carol, dave)] == [
        "900.00",
        "99.00",
    ]
    timeline = get_response_data(dave.get(path))["timeline"]
    assert [step["action"] for step in timeline] == ["create", *DELIVERY_STEPS, "approve"]
    assert escrow["id"] in [listed["id"] for listed in dave.all("/escrows", status="COMPLETED")]
    assert escrow["id"] not in [listed["id"] for listed in dave.all("/escrows", open="true")]
    (release,) = service.all(
        "/admin/transactions", walletId=escrow["walletId"], type="ESCROW_RELEASE"
    )
    reversal_response = service.command(
        f"/admin/transactions/{release['id']}/reverse", {"reason": "No"}
    )
    assert get_response_error(reversal_response) == (409, "INVALID_STATE")


def test_a_service_acts_for_the_party_that_it_names(service, carol, dave, create_escrow):
    path = create_escrow()
    assert get_response_error(service.post(path + "/accept")) == (400, "VALIDATION_ERROR")
    as_carol, as_dave = {"onBehalfOf": carol.user["id"]}, {"onBehalfOf": dave.user["email"]}
    assert get_response_error(service.post(path + "/accept", json=as_carol)) == (403, "FORBIDDEN")
    assert get_response_error(carol.post(path + "/accept", json=as_dave)) == (403, "FORBIDDEN")
    assert get_response_data(service.post(path + "/accept", json=as_dave))["status"] == "ACCEPTED"


def test_milestones_are_funded_and_released_separately(carol, dave, asset_code, create_escrow):
    path = create_escrow("accept", milestones=[{"amount": 30, "title": "Frame"}, {"amount": 70}])
    for party, action in [(carol, "fund"), (dave, "deliver"), (carol, "approve")]:
        escrow = get_response_data(party.post(f"{path}/milestones/1/{action}"))
    assert [(m["title"], m["status"], m["fee"]) for m in escrow["milestones"]] == [
        ("Frame", "APPROVED", "0.30"),
        (None, "CREATED", "0.70"),
    ]
    for invalid_path in ("milestones/3/fund", "milestones/0/fund", "milestones/x/fund", "explode"):
        assert get_response_error(carol.post(f"{path}/{invalid_path}")) == (404, "NOT_FOUND")
    assert get_response_data(dave.post(path + "/cancel"))["status"] == "COMPLETED"

    body = {"title": "T", "amount": 9, "currency": asset_code, "sellerEmail": dave.user["email"]}
    mismatch_response = carol.post(
        "/escrows", json=body | {"milestones": [{"amount": 4}, {"amount": 4}]}
    )
    assert "add up to 8.00" in mismatch_response.json()["error"]["message"]


def test_ruling_requires_a_second_administrator(
    demo, admin, carol, dave, asset_code, create_escrow
):
    path = create_escrow("accept", "fund", "dispute")
    award = {"buyerAmount": 25, "sellerAmount": 75, "reason": "Mostly done"}
    approval = get_response_data(admin.post(f"/admin{path}/force-close", json=award), 202)
    assert get_response_data(carol.get(path))["status"] == "DISPUTED"

    get_response_data(demo.super_admin().post(f"/admin/approvals/{approval['id']}/approve"))

    assert get_response_data(carol.get(path))["status"] == "RESOLVED"
    assert [party.own_wallets()[asset_code]["balance"] for party in (carol, dave)] == [
        "925.00",
        "74.25",
    ]


def test_an_administrator_who_is_a_party_cannot_decide(
    demo, admin, carol, asset_code, create_escrow
):
    path = create_escrow(sellerEmail=admin.user["email"])
    for party, action in [(admin, "accept"), (carol, "fund")]:
        get_response_data(party.post(f"{path}/{action}"))
    reason_body = {"reason": "Stuck"}
    assert get_response_error(admin.post(f"/admin{path}/return-funds", json=reason_body)) == (
        403,
        "FORBIDDEN",
    )
    approval = get_response_data(
        demo.super_admin().post(f"/admin{path}/return-funds", json=reason_body), 202
    )
    assert get_response_error(admin.post(f"/admin/approvals/{approval['id']}/approve")) == (
        403,
        "FORBIDDEN",
    )


def test_only_one_of_concurrent_transitions_succeeds(
    carol, dave, service, asset_code, create_escrow, run_concurrently
):
    path = create_escrow("accept")
    assert count_successes(run_concurrently(8, lambda _: carol.command(path + "/fund"))) == 1
    assert carol.own_wallets()[asset_code]["balance"] == "900.00"

    path, reason_body = create_escrow(*DELIVERY_STEPS), {"reason": "Bent"}
    attempts = [(carol, "/approve"), (dave, "/dispute")] * 4
    assert (
        count_successes(
            run_concurrently(
                8, lambda n: attempts[n][0].command(path + attempts[n][1], reason_body)
            )
        )
        == 1
    )

    path = create_escrow("accept", "fund", "dispute")
    awards = [{"buyerAmount": n, "sellerAmount": 100 - n, **reason_body} for n in range(8)]
    assert (
        count_successes(
            run_concurrently(8, lambda n: service.command(f"/admin{path}/force-close", awards[n]))
        )
        == 1
    )
    assert service.balance(get_response_data(carol.get(path))["walletId"]) == "0.00"


def test_either_the_inspection_timer_or_the_dispute_applies(carol, create_escrow):
    for delay_s in (0, 0.95, 1.05):
        path = create_escrow(*DELIVERY_STEPS, inspectionSeconds=1)
        time.sleep(delay_s)
        disputed = carol.post(path + "/dispute", json={"reason": "Bent"}).is_success
        expected_status = "DISPUTED" if disputed else "COMPLETED"
        wait_until(
            lambda path=path, expected_status=expected_status: (
                get_response_data(carol.get(path))["status"] == expected_status
            )
        )
        assert len(get_response_data(carol.get(path))["timeline"]) == 6


def test_timers_that_fell_due_during_an_outage_fire_once(new_ledger):
    ledger = new_ledger().start("--demo", workers=1)
    alice, bob = ledger.login("alice@example.com"), ledger.login("bob@example.com")
    body = {"title": "T", "amount": 100, "currency": "USD", "sellerEmail": "bob@example.com"}
    paths = [
        f"/escrows/{get_response_data(alice.post('/escrows', json=body))['id']}" for _ in range(2)
    ]
    for action in DELIVERY_STEPS:
        get_response_data((alice if action == "fund" else bob).post(f"{paths[0]}/{action}"))
    ledger.stop()
    ledger.sql(build_clock_offset_sql("31 days"))
    ledger.start("--demo", workers=1)

    wait_until(lambda: not alice.all("/escrows", open="true"))
    timelines = [get_response_data(alice.get(path))["timeline"] for path in paths]
    assert [
        [step["action"] for step in timeline if not step["actorId"]] for timeline in timelines
    ] == [
        ["approve"],
        ["cancel"],
    ]
    assert bob.own_wallets()["USD"]["balance"] == "1099.00"
