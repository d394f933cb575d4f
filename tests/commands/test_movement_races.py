"""Fifty concurrent clients, spread over two writers, against one limit or condition."""

from collections import Counter

import pytest

from counterfoil.commands.accounting.chart import StoreChart
from counterfoil.commands.accounting.holds import PlaceHold
from counterfoil.commands.accounting.transactions import PostTransaction
from counterfoil.commands.validation import convert_input
from counterfoil.domain.wallet import Wallet
from tests.support.direct import SERVICE
from tests.support.memory import make_movement

# By wallet: its limit, the source's fields, the conditions, and the error of the 8th spend of 10.
RULES = {
    "amount": ({"maxDebits": "79.99"}, {}, [], "LIMIT_EXCEEDED"),
    "count": ({"maxDebitCount": 7}, {}, [], "LIMIT_EXCEEDED"),
    "condition": (None, {}, [{"field": "available", "gte": "30"}], "CONDITION_FAILED"),
    "overdraft": (None, {"overdraft": "70"}, [], "INSUFFICIENT_FUNDS"),
}


@pytest.fixture
def engines(direct):
    accounts = [{"pattern": "bank", "type": "ASSET"}, {"pattern": "{name}"}]
    for name, (limit, *_) in RULES.items():
        if limit:
            accounts.append({"pattern": name, "limits": [{"window": "month"} | limit]})
    direct.execute(convert_input({"accounts": accounts}, StoreChart))
    funding = [make_movement("100", ["bank"], [name]) for name in RULES if name != "overdraft"]
    direct.execute(convert_input({"movements": funding}, PostTransaction))
    return direct.engine, direct.new_engine()


def test_concurrent_transactions_and_holds_pass_no_limit_or_condition(direct, engines):
    for name, (_, source, conditions, code) in RULES.items():
        fields = {
            "movements": [make_movement("10", [{"wallet": name} | source], [f"to-{name}"])],
            "conditions": [{"wallet": name} | condition for condition in conditions],
        }
        commands = [convert_input(fields, PostTransaction), convert_input(fields, PlaceHold)]

        results = direct.together(
            *(
                engines[index % 2].bus.execute(SERVICE, commands[index // 2 % 2])
                for index in range(50)
            )
        )

        codes = Counter(getattr(result, "code", None) for result in results)
        assert codes == {None: 7, code: 43}
        wallet = direct.run(direct.engine.snapshots.find(Wallet, f"wallet:{name}"))
        assert wallet.available_minor == (-7000 if name == "overdraft" else 3000)
