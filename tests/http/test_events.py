from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from typing import get_type_hints

import pytest

from counterfoil.domain.transfer import TransferPosted
from counterfoil.http.push import MAX_STREAMS
from counterfoil.queries.feed import EventFeed
from tests.support.catalogs import EVENTS
from tests.support.harness import (
    get_response_data,
    get_response_error,
    make_unique_name,
    wait_until,
)
from tests.support.listener import open_event_stream


def poll_events(client, after=0, **query):
    events = []
    while True:
        response = client.get("/events", params={"after": after, **query})
        events += get_response_data(response)
        after = response.json()["meta"]["nextCursor"]
        if not response.json()["meta"]["hasNextPage"]:
            return events


def test_every_announced_event_has_a_view(direct):
    state_types = {
        get_type_hints(event.evolve)["return"]
        for event in EVENTS
        if event.announced and event is not TransferPosted
    }
    assert state_types == direct.engine.get(EventFeed).view_builders.keys()


def test_a_service_pages_the_whole_log_and_a_user_their_own(
    demo, service, admin, carol, dave, asset_code, open_user_wallet
):
    start_position = demo.head()
    carol_wallet, dave_wallet = open_user_wallet(carol, "5"), open_user_wallet(dave, "7")
    transfer = get_response_data(carol.transfer(carol_wallet, dave_wallet, "1", asset_code))

    all_events = poll_events(service, start_position, limit=2)
    assert [event["position"] for event in all_events][:7] == list(
        range(start_position + 1, start_position + 8)
    )
    own_events = poll_events(carol, start_position, limit=1)
    assert [event["type"] for event in own_events] == ["wallet.opened", *["transfer.posted"] * 2]
    assert (own_events[0]["subjectId"], own_events[-1]["data"]["id"]) == (
        carol_wallet,
        transfer["id"],
    )
    assert poll_events(carol, start_position, topics="wallet.opened,hold.placed") == own_events[:1]
    assert poll_events(admin, start_position) == []


@pytest.mark.parametrize("path", ["/events", "/events/stream"])
def test_invalid_requests_are_rejected(demo, carol, path):
    assert get_response_error(demo.client().get(path)) == (401, "MISSING_AUTH")
    for query in ("after=-1", "after=x", f"after={10**17}", "after=" + "9" * 30, "limit=101"):
        assert get_response_error(carol.get(f"{path}?{query}")) == (400, "VALIDATION_ERROR")
    for topics in ("nothing", "%00", "user.registered"):
        assert "transfer.posted" in carol.get(f"{path}?topics={topics}").json()["error"]["message"]


@pytest.mark.parametrize("last_id", ["x", "-1", "1.5", "9" * 18, "9" * 5000])
def test_an_invalid_last_event_id_is_rejected(carol, last_id):
    response = carol.get("/events/stream", headers={"Last-Event-ID": last_id})
    assert get_response_error(response) == (400, "VALIDATION_ERROR")


@pytest.mark.parametrize("client_fixture", ["dave", "service"])
def test_resumed_stream_misses_no_event(
    request, client_fixture, service, dave, asset_code, open_user_wallet
):
    client, dave_wallet = request.getfixturevalue(client_fixture), open_user_wallet(dave)
    bank = service.wallet(asset_code, type="ASSET")
    with open_event_stream(client) as (start, _):
        last_id, messages = start, []

    with ThreadPoolExecutor(2) as pool:
        futures = [
            pool.submit(service.journal, (bank, "-1"), (dave_wallet, "1")) for _ in range(40)
        ]
        for _ in range(4):
            with open_event_stream(client, last_id, after=0, topics="transfer.posted") as (
                _,
                received,
            ):
                messages += islice(received, 10)
            last_id = messages[-1]["id"]

    assert [message["id"] for message in messages] == sorted(
        get_response_data(future.result())["position"] for future in futures
    )
    assert [message["data"] for message in messages] == poll_events(
        client, start, topics="transfer.posted"
    )


def test_a_stream_is_live_and_private_and_ends_with_its_session(demo, carol, open_user_wallet):
    user = demo.new_user()
    with open_event_stream(user) as (_, received):
        for _ in range(2):
            open_user_wallet(carol)
            own_wallet = demo.service.wallet(ownerId=user.user["id"])
            assert next(received)["data"]["subjectId"] == own_wallet
        get_response_data(user.post("/auth/logout"))
        demo.service.wallet(ownerId=user.user["id"])
        assert [(m["event"], m["data"]["code"]) for m in received] == [("error", "INVALID_TOKEN")]


def test_a_stream_ends_when_its_user_is_suspended(demo, admin):
    user = demo.new_user()
    with open_event_stream(user) as (_, received):
        change = {"status": "SUSPENDED", "reason": "a test"}
        get_response_data(admin.patch(f"/admin/users/{user.user['id']}/status", json=change))
        assert [message["data"]["code"] for message in received] == ["ACCOUNT_SUSPENDED"]


def test_streams_are_limited_freed_by_a_disconnect_and_ended_by_a_revocation(demo, admin):
    name = make_unique_name()
    client = demo.client(demo.cli("keys", "create", "--name", name).stdout.strip())

    def open_stream(stack):
        return stack.enter_context(client.stream("GET", "/events/stream?topics=ledger.opened"))

    with ExitStack() as stack:
        responses = [open_stream(stack) for _ in range(4 * MAX_STREAMS)]
        rejected_responses = [response for response in responses if response.is_error]
        assert (
            MAX_STREAMS <= len(responses) - len(rejected_responses) <= 2 * MAX_STREAMS
        )  # Two processes.
        rejected_responses[0].read()
        assert get_response_error(rejected_responses[0]) == (429, "TOO_MANY_STREAMS")

    with ExitStack() as stack:
        response = wait_until(lambda: (attempt := open_stream(stack)).is_success and attempt)
        (key,) = (key for key in admin.all("/admin/keys") if key["name"] == name)
        get_response_data(admin.delete(f"/admin/keys/{key['id']}"))
        assert b"INVALID_TOKEN" in response.read()
