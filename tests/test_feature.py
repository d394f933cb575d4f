"""The extension API, through the installed example package."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import gift_cards
import pytest

from counterfoil.bootstrap import load_features
from counterfoil.domain.wallet import Wallet, WalletOpened
from counterfoil.feature import Feature
from counterfoil.feature_set import FeatureSet
from counterfoil.infra.settings import BadSetting
from counterfoil.projections.balances import BALANCES
from tests.support.harness import (
    build_clock_offset_sql,
    get_response_data,
    get_response_error,
    wait_until,
)


def test_a_gift_card_is_redeemed_expires_and_is_audited(new_ledger, tmp_path):
    ledger = new_ledger(COUNTERFOIL_FEATURES="gift_cards").init().start(workers=1)
    service, without_feature = ledger.service, {"COUNTERFOIL_FEATURES": ""}
    buyer, merchant = service.wallet(balance="100.00"), service.wallet()
    ledger.cli("keys", "list", env=without_feature)
    terms = {"buyerWalletId": buyer, "merchantWalletId": merchant, "amount": "50.00"}
    terms["expiresAt"] = (datetime.now(UTC) + timedelta(hours=1)).isoformat()
    card = get_response_data(service.command("/gift-cards", terms), 201)
    redemption = {"cardId": card["id"], "amount": "20.00"}

    for _ in range(2):
        get_response_data(service.command("/gift-cards/redemptions", redemption, "one-key"), 201)
    assert get_response_error(service.transfer(card["walletId"], buyer, "1.00"))[0] == 409
    ledger.sql(build_clock_offset_sql("2 hours"))
    wait_until(lambda: service.balance(buyer) == "80.00")

    assert (service.balance(merchant), service.balance(card["walletId"])) == ("20.00", "0.00")
    total = get_response_data(service.get(f"/gift-cards/merchants/{merchant}"))
    assert total == {"redeemed": "20.00", "currency": "USD"}
    events = get_response_data(service.get("/events", params={"topics": "gift_card.redeemed"}))
    assert [event["data"]["amountMinor"] for event in events] == ["2000"]
    assert "gift_cards" in ledger.report("audit", "verify")["compared"]
    assert "gift_card.expired" in ledger.cli("audit", "show", card["id"]).stdout
    assert "Replaced: 0." in ledger.cli("snapshots", "rebuild").stdout
    ledger.cli("backup", tmp_path / "backup")
    ledger.cli("audit", "export", tmp_path / "export")
    verify = (
        "audit",
        "verify",
        tmp_path / "export",
        "--key",
        ledger.cli("audit", "key").stdout.strip(),
    )
    ledger.cli(*verify)
    assert "'gift_card.issued'" in ledger.cli(*verify, env=without_feature, status=1).stderr
    ledger.cli("audit", "verify", "--no-replay", env=without_feature)
    assert "'gift_card." in ledger.cli("keys", "list", env=without_feature, status=2).stderr


def test_the_example_uses_only_the_extension_api():
    source = "".join(path.read_text() for path in Path(gift_cards.__file__).parent.glob("*.py"))
    imports = [line for line in source.splitlines() if line.startswith("from counterfoil")]

    assert imports
    assert all("extension" in line for line in imports)


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ({"requires": ["other"]}, "feature test requires feature other"),
        ({"events": [WalletOpened]}, "topic 'wallet.opened' is declared twice"),
        ({"aggregates": [Wallet]}, "state type 'Wallet' is declared twice"),
        ({"projections": [BALANCES]}, "projection 'balances' is declared twice"),
    ],
)
def test_a_conflict_is_refused(declaration, message):
    with pytest.raises(ValueError, match=message):
        assert FeatureSet([Feature(name="test", **declaration)]).projections


def test_a_feature_that_is_not_installed_is_named():
    with pytest.raises(BadSetting, match=r"COUNTERFOIL_FEATURES: no installed package .* 'absent'"):
        load_features("gift_cards, absent")
