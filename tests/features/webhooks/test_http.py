from contextlib import ExitStack
from datetime import datetime, timedelta

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from counterfoil.features.webhooks.domain import MAX_PER_OWNER
from tests.support.harness import (
    build_clock_offset_sql,
    build_entries,
    get_response_data,
    get_response_error,
    make_unique_name,
    wait_until,
)
from tests.support.receiver import Receiver
lazy from tests.features.escrow.support import (
    create_disputed_escrow,
    create_escrow_through_steps,
    resolve_dispute,
)


@pytest.fixture(scope="module")
def ledger(new_module_ledger):
    return new_module_ledger(COUNTERFOIL_WEBHOOK_NETWORKS="127.0.0.1").start("--demo", workers=1)


@pytest.fixture(scope="module")
def alice(ledger):
    return ledger.login("alice@example.com")


@pytest.fixture(scope="module")
def ledger_admin(ledger):
    return ledger.admin()


@pytest.fixture
def subscribe(ledger_admin):
    def create(client, *, is_listening=True, **fields):
        hook = stack.enter_context(Receiver())
        body = {"url": hook.url, "topics": ["transfer.posted"], **fields}
        created = get_response_data(client.post("/webhooks", json=body), 201)
        hook.secret, hook.path = created["secret"], f"/webhooks/{created['id']}"
        stack.callback(ledger_admin.delete, hook.path)
        return hook.listen() if is_listening else hook

    with ExitStack() as stack:
        yield create


def post_transfer(alice, amount="1.00"):
    """Transfer `amount` from `alice` to Bob. Return the event's log position."""
    return get_response_data(alice.transfer(None, "bob@example.com", amount))["position"]


def wait_for_positions(hook, count):
    """Wait until `hook` has accepted `count` events. Return all accepted positions."""
    wait_until(lambda: len(hook.accepted) >= count)
    return [event["position"] for event in hook.accepted]


def wait_for_failure(client, hook):
    return wait_until(lambda: get_response_data(client.get(hook.path)).get("failure"))


def test_standardwebhooks_verifies_deliveries_across_a_secret_rotation(ledger, alice, subscribe):
    hook = subscribe(alice)
    post_transfer(alice, "3.00")
    wait_for_positions(hook, 1)
    event = Webhook(hook.secret).verify(*hook.requests[0])
    assert (event["type"], event["data"]["amount"]) == ("transfer.posted", "3.00")

    secret = get_response_data(alice.post(f"{hook.path}/rotate-secret"))["secret"]
    post_transfer(alice)
    wait_for_positions(hook, 2)
    for valid_secret in (secret, hook.secret):
        assert Webhook(valid_secret).verify(*hook.requests[1]) == hook.accepted[1]

    ledger.sql(build_clock_offset_sql("25 hours"))
    post_transfer(alice)
    wait_for_positions(hook, 3)
    assert Webhook(secret).verify(*hook.requests[2])
    with pytest.raises(WebhookVerificationError):
        Webhook(hook.secret).verify(*hook.requests[2])

    assert "secret" not in get_response_data(alice.get(hook.path))
    records = b"".join(line for (line,) in ledger.sql("SELECT state FROM counterfoil_events"))
    for text in (records.decode(), ledger.log_path.read_text()):
        assert hook.url not in text
        assert secret[6:] not in text


def test_down_slow_and_failing_endpoints_lose_nothing_and_delay_no_other(alice, subscribe):
    down, slow, failing = subscribe(alice, is_listening=False), subscribe(alice), subscribe(alice)
    healthy = subscribe(alice)
    slow.answering.clear()
    failing.status = lambda _: 500
    expected_positions = [post_transfer(alice) for _ in range(5)]
    assert wait_for_positions(healthy, 5) == expected_positions
    assert wait_for_failure(alice, down)["error"] == "could not connect"
    assert wait_for_failure(alice, failing)["responseStatus"] == 500
    assert down.accepted == slow.accepted == failing.accepted == []

    down.listen()
    slow.answering.set()
    failing.status = lambda _: 200
    get_response_data(alice.post(f"{down.path}/retry"), 202)
    for hook in (down, slow, failing):
        wait_until(lambda hook=hook: expected_positions[-1] in wait_for_positions(hook, 5))
        assert list(dict.fromkeys(wait_for_positions(hook, 5))) == expected_positions
    assert len({headers["webhook-id"] for _, headers in failing.requests}) == 5


def test_410_disables_the_webhook_until_a_retry_and_drops_nothing(ledger, alice, subscribe):
    disabled_hook, active_hook = subscribe(alice), subscribe(alice)
    disabled_hook.status = lambda _: 410
    expected_positions = [post_transfer(alice)]
    wait_until(lambda: get_response_data(alice.get(disabled_hook.path))["status"] == "DISABLED")

    disabled_hook.status = lambda _: 200
    ledger.sql("DELETE FROM counterfoil_failures")
    for _ in range(2):
        expected_positions.append(post_transfer(alice))
        assert wait_for_positions(active_hook, len(expected_positions)) == expected_positions
    view = get_response_data(alice.get(disabled_hook.path))
    assert (view["status"], view["failure"]["responseStatus"]) == ("DISABLED", 410)
    assert len(disabled_hook.requests) == 1

    get_response_data(alice.post(f"{disabled_hook.path}/retry"), 202)
    assert wait_for_positions(disabled_hook, 3) == expected_positions
    wait_until(lambda: get_response_data(alice.get(disabled_hook.path))["status"] == "ACTIVE")


@pytest.mark.parametrize(("retry_after", "expected_s"), [("120", 120), ("9" * 30, 3600)])
def test_retry_after_delays_the_next_attempt(ledger, alice, subscribe, retry_after, expected_s):
    hook = subscribe(alice)
    hook.status, hook.headers = lambda _: 429, {"Retry-After": retry_after}
    ((start_time,),) = ledger.sql("SELECT counterfoil_now()")
    post_transfer(alice)
    retry_at = datetime.fromisoformat(
        wait_until(lambda: get_response_data(alice.get(hook.path)).get("retryAt"))
    )
    ((end_time,),) = ledger.sql("SELECT counterfoil_now()")

    assert start_time <= retry_at - timedelta(seconds=expected_s) <= end_time
    assert len(hook.requests) == 1


@pytest.mark.requires("escrow")
def test_each_step_of_an_escrow_arrives(ledger, alice, ledger_admin, subscribe):
    topics = ["escrow.created", "escrow.transitioned", "escrow.decided", "inquiry.created"]
    bob = ledger.login("bob@example.com")
    hook = subscribe(bob, topics=topics)
    create_escrow_through_steps(alice, bob, "accept", "fund", "start", "deliver", "approve")
    create_escrow_through_steps(alice, bob, "cancel")
    resolve_dispute(
        ledger_admin, create_disputed_escrow(alice, bob)[0], "force-close", buyerAmount=10
    )
    resolve_dispute(ledger_admin, create_escrow_through_steps(alice, bob, "accept", "fund")["id"])
    expected = [
        *("AGREEMENT", "ACCEPTED", "FUNDED", "DELIVERY", "INSPECTION", "COMPLETED"),
        *("AGREEMENT", "CANCELLED"),
        *("AGREEMENT", "ACCEPTED", "FUNDED", "OPEN", "DISPUTED", "RESOLVED"),
        *("AGREEMENT", "ACCEPTED", "FUNDED", "CANCELLED"),
    ]
    wait_for_positions(hook, len(expected))
    assert [event["data"]["status"] for event in hook.accepted] == expected


def test_a_rejected_event_is_seen_skipped_and_replayed(alice, subscribe):
    hook = subscribe(alice)
    hook.status = lambda event: 422 if event["data"]["amount"] == "13.00" else 200
    first, rejected, last = (
        post_transfer(alice),
        post_transfer(alice, "13.00"),
        post_transfer(alice),
    )
    assert wait_for_failure(alice, hook)["position"] == rejected
    for action in ("skip", "replay"):
        assert (
            get_response_error(alice.post(f"{hook.path}/{action}", json={"position": last}))[0]
            == 409
        )

    get_response_data(alice.post(f"{hook.path}/skip", json={"position": rejected}))
    assert wait_for_positions(hook, 2) == [first, last]
    wait_until(lambda: get_response_data(alice.get(hook.path))["position"] >= last)
    log = {
        (delivery["position"], delivery["status"])
        for delivery in alice.all(f"{hook.path}/deliveries")
    }
    assert log >= {(first, "DELIVERED"), (rejected, "SKIPPED"), (last, "DELIVERED")}

    hook.status = lambda _: 200
    get_response_data(alice.post(f"{hook.path}/replay", json={"position": rejected}), 202)
    assert wait_for_positions(hook, 3) == [first, last, rejected]
    get_response_data(
        alice.post(f"{hook.path}/replay", json={"position": first, "until": last}), 202
    )
    assert wait_for_positions(hook, 6)[3:] == [first, rejected, last]


def test_subscribers_receive_only_events_visible_to_them(ledger, alice, ledger_admin, subscribe):
    user_hook, admin_hook = subscribe(alice), subscribe(ledger_admin)
    service_hook = subscribe(ledger.service, topics=None)
    ledger.service.wallet(balance="5.00")
    position = post_transfer(alice)
    ledger.service.wallet(balance="7.00", ownerId=ledger_admin.user["id"])
    assert wait_for_positions(user_hook, 1) == [position]
    assert wait_for_positions(admin_hook, 1) == [ledger.head()]
    wait_until(lambda: ledger.head() in wait_for_positions(service_hook, 1))
    positions = wait_for_positions(service_hook, 1)
    assert positions == list(range(positions[0], ledger.head() + 1))

    assert [f"/webhooks/{webhook['id']}" for webhook in alice.all("/webhooks")] == [user_hook.path]
    assert len(ledger_admin.all("/admin/webhooks")) == 3
    for method, action in [("GET", ""), ("DELETE", ""), ("GET", "/deliveries"), ("POST", "/retry")]:
        assert get_response_error(alice.request(method, service_hook.path + action)) == (
            404,
            "NOT_FOUND",
        )
    assert get_response_error(ledger_admin.post(f"{user_hook.path}/rotate-secret")) == (
        404,
        "NOT_FOUND",
    )


def test_a_busy_subscriber_gets_everything_and_its_log_is_bounded(ledger, subscribe):
    service = ledger.service
    legs = build_entries((service.wallet(type="ASSET"), "-1"), (service.wallet(), "1"))
    hook, statuses = subscribe(service, concurrency=8), iter([200] * 150 + [503])
    hook.status = lambda _: next(statuses, 200)
    batch = [{"entries": legs, "idempotencyKey": make_unique_name()} for _ in range(1100)]
    results = get_response_data(
        service.post("/ledger/transactions/batch", json={"transactions": batch})
    )
    wait_until(lambda: get_response_data(service.get(hook.path))["position"] == ledger.head())
    assert set(wait_for_positions(hook, 1100)) == {result["data"]["position"] for result in results}
    wait_until(lambda: len(service.all(f"{hook.path}/deliveries", limit=1000)) == 1000)


def test_nothing_is_sent_to_an_owner_without_access(ledger, alice, ledger_admin, subscribe):
    bob = ledger.login("bob@example.com")
    backend = ledger.client(ledger.cli("keys", "create", "--name", "gone").stdout.strip())
    stopped_hooks, control_hook = [subscribe(bob), subscribe(backend)], subscribe(alice)
    (key_id,) = [
        api_key["id"] for api_key in ledger_admin.all("/admin/keys") if api_key["name"] == "gone"
    ]
    ledger.cli("keys", "create", "--name", "gone", "--scope", "read")
    get_response_data(ledger_admin.delete(f"/admin/keys/{key_id}"))
    ledger.sql("INSERT INTO counterfoil_effects_pause (position) VALUES (1)")
    position = post_transfer(alice)
    ledger.cli("users", "suspend", "bob@example.com", "--reason", "a test")
    assert control_hook.requests == []

    ledger.sql("DELETE FROM counterfoil_effects_pause")
    assert wait_for_positions(control_hook, 1) == [position]
    for hook in stopped_hooks:
        assert (get_response_data(ledger_admin.get(hook.path))["status"], hook.requests) == (
            "STOPPED",
            [],
        )


def test_webhook_count_is_limited_and_deletion_frees_a_slot(ledger, alice, subscribe):
    hooks = [subscribe(alice, is_listening=False) for _ in range(MAX_PER_OWNER)]
    assert get_response_error(alice.post("/webhooks", json={"url": hooks[0].url})) == (
        409,
        "INVALID_STATE",
    )
    get_response_data(alice.delete(hooks[3].path))
    assert get_response_error(alice.get(hooks[3].path)) == (404, "NOT_FOUND")
    subscribe(alice, is_listening=False)
    cursor_query = "SELECT webhook::text FROM counterfoil_delivery_cursors ORDER BY 1"
    active_ids = sorted((webhook["id"],) for webhook in alice.all("/webhooks"))
    wait_until(lambda: ledger.sql(cursor_query) == active_ids)


@pytest.mark.parametrize(
    "fields",
    [
        *({"url": url} for url in ("", "ftp://a.test", "http://", "http://[", "http://a..test")),
        *(
            {"url": url}
            for url in ("http://u:p@a.test", "http://a.test:1e9", "http://a.test/\r\nX")
        ),
        *({"topics": topics} for topics in ([], ["user.registered"], ["nothing"])),
        {"concurrency": 17},
    ],
)
def test_invalid_webhook_error_names_the_field(alice, fields):
    response = alice.post("/webhooks", json={"url": "https://a.test", **fields})
    assert get_response_error(response) == (400, "VALIDATION_ERROR")
    assert next(iter(fields)) in response.json()["error"]["message"]


def test_ledger_still_verifies(ledger):
    assert ledger.cli("audit", "verify").returncode == 0
