import pytest

from tests.support.harness import build_entries, get_response_data, make_unique_name


@pytest.fixture(scope="module")
def exported_ledger(new_module_ledger):
    """An exported ledger: Alice pays Bob 100, then one atomic batch pays her 1 and 2 from Bob."""
    ledger = new_module_ledger().start("--demo", workers=1)
    ledger.payment = get_response_data(
        ledger.login("alice@example.com").transfer(None, "bob@example.com", 100)
    )
    ledger.alice, bob, _ = (entry["walletId"] for entry in ledger.payment["entries"])
    items = [
        {
            "idempotencyKey": make_unique_name(),
            "entries": build_entries((bob, f"-{n}"), (ledger.alice, n)),
        }
        for n in "12"
    ]
    ledger.batch = get_response_data(
        ledger.service.command("/ledger/transactions/batch", {"transactions": items})
    )
    ledger.cli("audit", "export", "export")
    return ledger


def get_credit(report, wallet):
    assert report["balanced"]
    return next(line["credit"] for line in report["wallets"] if line["walletId"] == wallet)


@pytest.mark.parametrize("source", [(), ("export",)])
def test_replay_to_the_end_of_the_log(exported_ledger, source):
    report = exported_ledger.report("audit", "replay", *source)

    assert get_credit(report, exported_ledger.alice) == "901.00"
    assert [(total["currency"], total["debit"]) for total in report["totals"]] == [
        ("EUR", "1000.00"),
        ("USD", "502000.00"),
    ]


def test_replay_until_a_position_or_timestamp(exported_ledger):
    def get_credit_until(boundary):
        return get_credit(
            exported_ledger.report("audit", "replay", "export", "--until", boundary),
            exported_ledger.alice,
        )

    assert get_credit_until(exported_ledger.payment["position"] - 1) == "1000.00"
    assert get_credit_until(exported_ledger.payment["createdAt"]) == "898.00"
    assert (
        get_credit_until(exported_ledger.batch[0]["data"]["position"]) == "898.00"
    )  # A batch is atomic.
    assert (
        "Nothing"
        in exported_ledger.cli("audit", "replay", "export", "--until", "2001-01-01").stdout
    )
    exported_ledger.cli("audit", "replay", "export", "--until", "soon", status=2)


def test_wallet_history_includes_its_transfers(exported_ledger):
    steps = exported_ledger.report("audit", "show", exported_ledger.alice)

    assert [(step["topic"], step["state"].get("balance_minor", 0)) for step in steps] == [
        ("wallet.opened", 0),
        ("transfer.posted", 100_000),
        ("transfer.posted", 89_800),
        ("transfer.posted", 89_900),
        ("transfer.posted", 90_100),
    ]
    assert (
        "transfer.posted"
        in exported_ledger.cli("audit", "show", exported_ledger.payment["id"], "export").stdout
    )
    exported_ledger.cli("audit", "show", "00000000-0000-0000-0000-00000000beef", "export", status=1)
