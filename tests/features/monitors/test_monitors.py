from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterfoil.commands.accounting.captures import CaptureHold
from counterfoil.commands.accounting.holds import PlaceHold, VoidHold
from counterfoil.commands.accounting.transactions import PostTransaction
from counterfoil.domain.errors import ConflictError, DomainError
from counterfoil.features.monitors import CreateMonitor, DeleteMonitor, Monitor
from counterfoil.features.monitors.commands import RecordCrossings
from counterfoil.features.monitors.detection import Detector, get_changed_wallet_ids
from counterfoil.features.monitors.projections import PendingCrossings
from counterfoil.features.monitors.tasks import RECORD_CROSSINGS
from tests.support.catalogs import CATALOG
from tests.support.direct import build_journal_command
from tests.support.harness import get_response_data, get_response_error, make_unique_name
from tests.support.memory import MemoryLedger, make_movement

OPERATIONS = st.lists(
    st.tuples(
        st.sampled_from(["credit", "debit", "self", "hold", "split_hold", "capture", "void"]),
        st.integers(1, 12),
        st.booleans(),
    ),
    min_size=5,
    max_size=25,
)


def make_ledger():
    ledger = MemoryLedger(CATALOG)
    ledger.store_chart({"pattern": "bank", "type": "ASSET"}, "shop", "other")
    ledger.post(movements=[make_movement(20, ["bank"], ["shop"])])
    return ledger


def apply_operation(ledger, hold_ids, name, amount, is_final):
    """Return the operation's records."""
    if name in ("hold", "split_hold"):
        movements = [make_movement(amount, ["shop"], ["other"])]
        terms = {"walletId": "shop", "amount": amount}
        records = ledger.execute(PlaceHold, **terms if name == "hold" else {"movements": movements})
        hold_ids.append(records[-1].stream)
        return records
    if name in ("capture", "void"):
        if not hold_ids:
            return []
        if name == "void":
            return ledger.execute(VoidHold, hold=hold_ids.pop())
        terms = {"receiverWalletId": "bank", "amount": amount, "final": is_final}
        return ledger.execute(CaptureHold, hold=hold_ids[-1], terms=terms)
    sides = {"credit": [("bank", "shop")], "debit": [("shop", "bank")]}
    pairs = sides.get(name, sides["debit"] + sides["credit"])
    movements = [make_movement(amount, [source], [target]) for source, target in pairs]
    return ledger.execute(PostTransaction, movements=movements)


@settings(max_examples=100)
@given(OPERATIONS, st.sampled_from(["bank", "shop"]), st.sampled_from(["balance", "available"]))
def test_crossings_are_those_between_committed_states(operations, wallet_name, field):
    ledger, hold_ids, previous_minor = make_ledger(), [], 2000
    (created,) = ledger.execute(CreateMonitor, wallet=wallet_name, field=field, threshold=15)
    detector = Detector.from_event(created.event)
    for operation in operations:
        try:
            records = apply_operation(ledger, hold_ids, *operation)
        except DomainError:
            continue
        crossings = [
            crossing
            for record in records
            if detector.wallet_id in get_changed_wallet_ids(record.event)
            and (crossing := detector.apply_record(record))
        ]
        value_minor = getattr(ledger.find_wallet(wallet_name), f"{field}_minor")
        is_crossed = (previous_minor < 1500) != (value_minor < 1500)
        assert [crossing.value_minor for crossing in crossings] == [value_minor] * is_crossed
        assert detector.value_minor == value_minor
        previous_minor = value_minor


@pytest.mark.parametrize(
    ("wallet", "threshold", "expected_field"),
    [("missing", "1", "wallet"), ("shop", "0.001", "threshold"), ("shop", "NaN", "threshold")],
)
def test_invalid_monitor_is_refused_by_field(wallet, threshold, expected_field):
    with pytest.raises(DomainError) as raised:
        make_ledger().execute(CreateMonitor, wallet=wallet, field="balance", threshold=threshold)
    assert raised.value.field == expected_field


def test_each_crossing_before_deletion_is_recorded_once(direct):
    wallet, other = (direct.wallet(overdraft_limit="unlimited") for _ in range(2))
    monitor_id = direct.execute(CreateMonitor(wallet, "balance", Decimal(-5))).state(Monitor).id

    def post_changes(*amounts):
        for amount in amounts:
            direct.execute(build_journal_command((wallet, str(amount)), (other, str(-amount))))

    post_changes(-5, -1, 1)
    direct.project()
    post_changes(-3, -1)
    direct.execute(DeleteMonitor(monitor_id))
    post_changes(100)
    direct.project()
    engine = direct.engine
    assert direct.run(engine.inject(RECORD_CROSSINGS.find)((), 10)) == [monitor_id]
    crossings = direct.run(engine.get(PendingCrossings).list_crossings(monitor_id, 0, 10))
    for _ in range(2):  # The second call reads a lagging projection.
        direct.run(engine.inject(RECORD_CROSSINGS.do)(monitor_id))
    with pytest.raises(ConflictError):
        direct.execute(RecordCrossings(monitor_id, crossings))
    direct.project()

    events = [record.event for record in direct.run(engine.log.fetch_stream(monitor_id, 99))]
    assert [(e.number, e.side, e.value) for e in events if e.topic == "monitor.crossed"] == [
        (1, "BELOW", "-6.00"),
        (2, "AT_OR_ABOVE", "-5.00"),
        (3, "BELOW", "-8.00"),
    ]
    assert direct.run(engine.inject(RECORD_CROSSINGS.find)((), 10)) == []


def test_routes_manage_a_monitor(service):
    name = make_unique_name("monitored:")
    get_response_data(service.post("/ledger/wallets", json={"name": name, "currency": "USD"}), 201)
    body = {"wallet": name, "field": "available", "threshold": "20"}
    monitor = get_response_data(service.post("/ledger/monitors", json=body), 201)
    path = f"/ledger/monitors/{monitor['id']}"
    assert (monitor["threshold"], monitor["side"]) == ("20.00", "BELOW")
    assert get_response_data(service.get(path)) == monitor
    assert get_response_data(service.get(f"/ledger/monitors?wallet={name}")) == [monitor]
    assert get_response_data(service.delete(path))["status"] == "DELETED"
    assert get_response_error(service.delete(path)) == (409, "INVALID_STATE")
    assert get_response_data(service.get(f"/ledger/monitors?wallet={name}")) == []
