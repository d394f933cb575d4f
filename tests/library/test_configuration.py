from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import pytest

import counterfoil
from tests.support.memory import make_movement


def test_chart_and_template_get_a_version_only_when_they_change(ledger):
    assert ledger.store_chart(accounts=[]) == ledger.get_chart() == counterfoil.Chart(0, [], None)
    accounts = [{"pattern": "cards:{id}", "limits": [{"window": "day", "max_debits": 500}]}]
    with ThreadPoolExecutor(8) as executor:
        charts = list(executor.map(lambda _: ledger.store_chart(accounts=accounts), range(8)))
    assert charts == [chart := ledger.get_chart()] * 8
    assert (chart.version, chart.accounts[0].limits[0].max_debits) == (1, Decimal(500))
    assert ledger.store_chart(accounts=chart.accounts) == chart
    assert ledger.store_chart(accounts=[]).version == 2

    parameters = {"tip_total": "amount", "courierId": "segment"}
    movements = [make_movement("{tip_total}", ["buyer"], ["couriers:{courierId}"])]
    first = ledger.store_template("tip", movements=movements, parameters=parameters)
    assert (first.version, first.parameters) == (1, parameters)
    assert ledger.store_template("tip", movements=first.movements, parameters=parameters) == first
    second = ledger.store_template("tip", movements=[make_movement("1.50", ["a"], ["b"])])
    assert (second.version, second.movements[0].amount) == (2, Decimal("1.50"))
    assert ledger.get_template("tip", version=1) == first
    assert list(ledger.list_templates()) == [ledger.get_template("tip")] == [second]

    for name, version in ("tip", 3), ("other", None):
        with pytest.raises(counterfoil.NotFoundError):
            ledger.get_template(name, version=version)
    with pytest.raises(counterfoil.InvalidInputError) as raised:
        ledger.store_template("tip", movements=[make_movement(1.5, ["a"], ["b"])])
    assert raised.value.field == "movements[0].amount"
    assert ledger.verify().ok
