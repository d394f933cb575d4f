import pytest

from tests.support.harness import (
    build_entries,
    get_response_data,
    get_response_error,
    make_unique_name,
)

NIL_ID = "00000000-0000-0000-0000-000000000000"


@pytest.fixture
def wallets(service, asset_code):
    return service.wallet(asset_code, "100"), service.wallet(asset_code)


def build_payment(wallets, amount, **fields):
    return {"entries": build_entries((wallets[0], f"-{amount}"), (wallets[1], amount)), **fields}


def get_balances(view, field="balance"):
    return {balance["walletId"]: balance[field] for balance in view["balances"]}


def test_dry_run_shows_entries_and_balances_without_a_key(service, wallets):
    body = build_payment(wallets, "30", dryRun=True)

    view = get_response_data(service.post("/ledger/transactions", json=body), 200)

    assert (view["id"], view["position"], view["dryRun"]) == (NIL_ID, 0, True)
    assert [entry["amount"] for entry in view["entries"]] == ["30.00", "30.00"]
    assert get_balances(view) == {wallets[0]: "70.00", wallets[1]: "30.00"}
    assert service.balance(wallets[0]) == "100.00"


def test_dry_run_leaves_its_key_unused_and_respects_a_used_one(service, wallets):
    key = make_unique_name()

    def post(amount, **fields):
        return service.command(
            "/ledger/transactions", build_payment(wallets, amount, **fields), key
        )

    get_response_data(post("1", dryRun=True), 200)
    posted = get_response_data(post("100"), 201)

    replay = post("100", dryRun=True)
    assert get_response_data(replay, 200) == posted | {"dryRun": True, "balances": []}
    assert replay.headers["Idempotent-Replayed"] == "true"
    assert get_response_data(post("100", dryRun=False), 201) == posted
    assert get_response_error(post("1", dryRun=True)) == (409, "IDEMPOTENCY_KEY_MISMATCH")


@pytest.mark.parametrize(
    ("amount", "fields"), [("100.01", {}), ("0.001", {}), ("1", {"colour": "red"})]
)
def test_dry_run_has_the_error_of_the_real_request(service, wallets, amount, fields):
    body = build_payment(wallets, amount, **fields)
    real = service.command("/ledger/transactions", body)
    dry_run = service.post("/ledger/transactions", json=body | {"dryRun": True})
    assert (dry_run.status_code, dry_run.json()["error"]) == (
        real.status_code,
        real.json()["error"],
    )


def test_batch_items_see_the_earlier_ones(service, wallets):
    key = make_unique_name()
    items = [build_payment(wallets, "60", idempotencyKey=key)] * 2
    items += [build_payment(wallets, "50"), build_payment(wallets, "40")]
    body = {"transactions": items, "dryRun": True}

    error = service.post("/ledger/transactions/batch", json=body).json()["error"]
    first, repeated, refused, last = get_response_data(
        service.post("/ledger/transactions/batch", json=body | {"atomic": False}), 200
    )

    assert (error["code"], error["index"]) == ("INSUFFICIENT_FUNDS", 2)
    assert get_balances(first["data"]) == {wallets[0]: "40.00", wallets[1]: "60.00"}
    assert repeated["data"] == first["data"] | {"balances": []}
    assert refused["error"]["code"] == "INSUFFICIENT_FUNDS"
    assert get_balances(last["data"]) == {wallets[0]: "0.00", wallets[1]: "100.00"}
    assert service.balance(wallets[0]) == "100.00"


def test_batch_item_cannot_be_a_dry_run_alone(service, wallets):
    item = build_payment(wallets, "1", dryRun=True, idempotencyKey=make_unique_name())
    response = service.post("/ledger/transactions/batch", json={"transactions": [item]})
    assert response.json()["error"]["field"] == "transactions[0].dryRun"


def test_concurrent_dry_runs_do_not_affect_real_transactions(service, wallets, run_concurrently):
    def post(index):
        body = build_payment(wallets, "10", dryRun=index % 2 == 0)
        return service.command("/ledger/transactions", body).status_code

    assert run_concurrently(20, post)[1::2] == [201] * 10
    assert [service.balance(wallet) for wallet in wallets] == ["0.00", "100.00"]


def test_user_sees_only_their_own_balance(carol, open_user_wallet, asset_code, wallets):
    own_wallet = open_user_wallet(carol, "5")
    view = get_response_data(
        carol.transfer(own_wallet, wallets[0], "2", asset_code, dryRun=True), 200
    )
    assert get_balances(view) == {own_wallet: "3.00"}


def test_key_without_the_read_scope_sees_no_balance(new_key, wallets):
    client, body = new_key(scopes=["write"]), build_payment(wallets, "1", dryRun=True)
    assert get_response_data(client.post("/ledger/transactions", json=body))["balances"] == []


def test_holds_and_captures_have_dry_runs(service, wallets):
    body = {"walletId": wallets[0], "amount": "30"}
    placed = get_response_data(service.post("/ledger/holds", json=body | {"dryRun": True}), 200)
    hold = get_response_data(service.command("/ledger/holds", body), 201)
    path = f"/ledger/holds/{hold['id']}"

    increased = get_response_data(
        service.post(f"{path}/increase", json={"amount": "5", "dryRun": True})
    )
    terms = {"receiverWalletId": wallets[1], "amount": "10", "final": False, "dryRun": True}
    captured = get_response_data(service.post(f"{path}/capture", json=terms))

    assert (placed["id"], get_balances(placed, "available")) == (NIL_ID, {wallets[0]: "70.00"})
    assert get_balances(increased, "held") == {wallets[0]: "35.00"}
    assert (captured["transactionId"], len(captured["entries"])) == (NIL_ID, 2)
    assert get_balances(captured, "available") == {wallets[0]: "70.00", wallets[1]: "10.00"}
    assert get_response_data(service.get(path)) == hold


def test_route_without_a_body_refuses_a_dry_run(service, wallets):
    hold = service.command("/ledger/holds", {"walletId": wallets[0], "amount": "1"})
    void_path = f"/ledger/holds/{get_response_data(hold)['id']}/void"
    for path in void_path, f"/ledger/wallets/{wallets[1]}/close":
        for flag in True, "true":
            response = service.post(path, json={"dryRun": flag})
            assert (response.status_code, response.json()["error"]["field"]) == (400, "dryRun")
        get_response_data(service.post(path, content=b"ignored"))


def test_dry_run_of_a_refund_writes_nothing_and_needs_no_approval(service, admin, wallets):
    payment = service.command("/ledger/transactions", build_payment(wallets, "30"))
    path = f"/admin/transactions/{get_response_data(payment)['id']}/reverse"
    body, key = {"reason": "Returned", "amount": "10"}, make_unique_name()

    for client in service, admin:
        view = get_response_data(client.post(path, json=body | {"dryRun": True}), 200)
        assert (view["id"], view["type"]) == (NIL_ID, "REFUND")
        assert get_balances(view) == {wallets[0]: "80.00", wallets[1]: "20.00"}
    assert service.balance(wallets[1]) == "30.00"

    refund = get_response_data(service.command(path, body, key), 201)
    retry = get_response_data(service.command(path, body | {"dryRun": True}, key), 200)
    assert (retry["id"], retry["balances"]) == (refund["id"], [])
