"""Movements, holds and velocity limits against a simple model that shares no code with them."""

import math
import random
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from fractions import Fraction
from zoneinfo import ZoneInfo

import pytest

from counterfoil.commands.accounting.captures import CaptureHold
from counterfoil.commands.accounting.holds import IncreaseHold, PlaceHold, VoidHold
from counterfoil.commands.accounting.transactions import PostTransaction
from counterfoil.domain.errors import (
    ConditionFailedError,
    DomainError,
    InsufficientFundsError,
    LimitExceededError,
)
from tests.support.memory import MemoryLedger, make_movement

TIME_ZONE = "Europe/Berlin"
MAX_DEBITS, MAX_DEBIT_COUNT, MAX_CREDITS = 300, 5, 500
OVERDRAFT_LIMITS = {"cards:a": 0, "cards:b": 0, "lines:c": 20, "plain": 0}
LIMITED_NAMES = ("cards:a", "cards:b", "lines:c")


def generate_targets(rng, amount):
    """Return random targets for `amount`, and the part of each by the documented rounding."""
    fixed_parts = [rng.randint(0, amount // 3) for _ in range(rng.randint(0, 2))]
    rest, has_remainder = amount - sum(fixed_parts), rng.random() < 0.5
    weights = [rng.randint(1, 9) for _ in range(rng.randint(1, 6))]
    denominator = 200 if has_remainder else sum(weights)
    rules = [({"fixed": part}, part) for part in fixed_parts]
    for weight in weights:
        share = f"{weight / 2}%" if has_remainder else f"{weight}/{denominator}"
        rules.append(({"share": share}, math.floor(rest * Fraction(weight, denominator))))
    if has_remainder:
        rules.append(({"remainder": True}, amount - sum(part for _, part in rules)))
    rng.shuffle(rules)
    leftover, targets, parts = amount - sum(part for _, part in rules), [], []
    for index, (rule, part) in enumerate(rules):
        extra = int("share" in rule and leftover > 0)
        leftover -= extra
        targets.append({"wallet": f"target{index}"} | rule)
        parts.append(part + extra)
    return targets, parts


def test_legs_sum_to_the_amount_and_follow_the_rounding_rules():
    rng, ledger = random.Random(1), MemoryLedger()
    ledger.store_chart({"pattern": "bank", "type": "ASSET"}, "{name}")
    for _ in range(300):
        amount = rng.randint(1, 10 ** rng.choice([1, 3, 30]))
        targets, parts = generate_targets(rng, amount)

        legs = ledger.post(movements=[make_movement(amount, ["bank"], targets, "JPY")])

        expected = [(f"target{index}", str(part)) for index, part in enumerate(parts) if part]
        assert legs == [("bank", str(-amount)), *expected]
        assert sum(int(part) for _, part in legs) == 0


@dataclass
class ModelHold:
    source: str
    authorizations: list
    """The day and the uncaptured amount of its placement and of each increase."""
    is_captured: bool = False

    @property
    def remaining(self):
        return sum(amount for _, amount in self.authorizations)


@dataclass
class Model:
    """Each method adds to `errors` the rules that it breaks. The caller then discards the copy."""

    day: object = None
    balances: Counter = field(default_factory=Counter)
    usage: Counter = field(default_factory=Counter)
    holds: dict = field(default_factory=dict)
    errors: set = field(default_factory=set)

    def get_available(self, name):
        held = sum(hold.remaining for hold in self.holds.values() if hold.source == name)
        return self.balances[name] - held

    def get_funds(self, name, overdraft=0):
        if name == "bank" or overdraft == "unlimited":
            return math.inf
        return max(self.get_available(name) + max(overdraft, OVERDRAFT_LIMITS[name]), 0)

    def add_usage(self, name, measure, value, bound):
        self.usage[name, self.day, measure] += value
        if name in LIMITED_NAMES and value and self.usage[name, self.day, measure] > bound:
            self.errors.add(LimitExceededError)

    def authorize_debit(self, name, amount, count, overdraft=0):
        if amount > self.get_funds(name, overdraft):
            self.errors.add(InsufficientFundsError)
        self.add_usage(name, "debits", amount, MAX_DEBITS)
        self.add_usage(name, "count", count, MAX_DEBIT_COUNT)

    def credit_wallet(self, name, amount):
        self.balances[name] += amount
        self.add_usage(name, "credits", amount, MAX_CREDITS)

    def move_funds(self, amount, sources, target):
        total = 0
        for source in sources:
            name, overdraft = source["wallet"], source.get("overdraft", 0)
            if amount == "all":
                part = max(self.get_available(name), 0)
            else:
                part = min(amount - total, self.get_funds(name, overdraft))
            part = min(part, source.get("max", math.inf))
            self.authorize_debit(name, part, int(part > 0), overdraft)
            self.balances[name] -= part
            total += part
        if not total or amount not in ("all", total):
            self.errors.add(InsufficientFundsError)
        self.credit_wallet(target, total)

    def capture_hold(self, hold_id, amount):
        hold = self.holds[hold_id]
        self.authorize_debit(hold.source, max(amount - hold.remaining, 0), 0)
        self.balances[hold.source] -= amount
        self.credit_wallet("merchant", amount)
        hold.is_captured = True
        for authorization in hold.authorizations:
            part = min(amount, authorization[1])
            authorization[1] -= part
            amount -= part

    def release_hold(self, hold_id):
        hold = self.holds.pop(hold_id)
        for day, amount in hold.authorizations:
            self.usage[hold.source, day, "debits"] -= amount
        self.usage[hold.source, hold.authorizations[0][0], "count"] -= not hold.is_captured


def apply_random_transaction(rng, model):
    target, *names = rng.sample(list(OVERDRAFT_LIMITS), rng.randint(2, 4))
    amount, sources = rng.randint(1, 150), [{"wallet": name} for name in names]
    if rng.random() < 0.4:
        sources = [{"wallet": "bank"}]
    elif rng.random() < 0.15:
        amount = "all"
    elif rng.random() < 0.4:
        rng.choice(sources)["overdraft"] = rng.choice([10, 60, "unlimited"])
    if rng.random() < 0.3:
        sources[0]["max"] = rng.randint(0, 80)
    model.move_funds(amount, sources, target)
    name, bound = rng.choice(names), rng.choice([-1000, -1000, 0, 50])
    if model.get_available(name) < bound:
        model.errors.add(ConditionFailedError)
    return PostTransaction, {
        "movements": [make_movement(amount, sources, [target], "JPY")],
        "conditions": [{"wallet": name, "field": "available", "gte": bound}],
    }


def apply_random_placement(rng, model):
    name, amount = rng.choice(list(OVERDRAFT_LIMITS)), rng.randint(1, 100)
    model.authorize_debit(name, amount, 1)
    model.holds["new"] = ModelHold(name, [[model.day, amount]])
    return PlaceHold, rng.choice(
        [
            {"walletId": name, "amount": amount},
            {"movements": [make_movement(amount, [name], ["merchant"], "JPY")]},
            {"template": name.replace(":", "-"), "parameters": {"amount": amount}},
        ]
    )


def apply_random_hold_change(rng, model, planned_ids):
    hold_id, amount = rng.choice(list(model.holds)), rng.randint(1, 90)
    hold, command_type = model.holds[hold_id], rng.choice([IncreaseHold, CaptureHold] * 2 + [None])
    terms = {"amount": amount}
    if command_type is None:
        model.release_hold(hold_id)
        return VoidHold, {"hold": hold_id}
    if command_type is IncreaseHold:
        model.authorize_debit(hold.source, amount, 0)
        hold.authorizations.append([model.day, amount])
        return IncreaseHold, {"hold": hold_id, "terms": terms}
    terms["final"] = rng.random() < 0.5
    if hold_id not in planned_ids or rng.random() < 0.3:
        terms["receiverWalletId"] = "merchant"
    model.capture_hold(hold_id, amount)
    if terms["final"] or not hold.remaining:
        model.release_hold(hold_id)
    return CaptureHold, {"hold": hold_id, "terms": terms}


def create_ledger():
    ledger = MemoryLedger()
    ledger.now = datetime(2027, 3, 27, 12, tzinfo=UTC)  # Daylight saving time starts the next day.
    limit = {"window": "day", "timeZone": TIME_ZONE, "maxDebitCount": MAX_DEBIT_COUNT}
    limit |= {"maxDebits": MAX_DEBITS, "maxCredits": MAX_CREDITS}
    ledger.store_chart(
        {"pattern": "bank", "type": "ASSET"},
        {"pattern": "cards:{id}", "currency": "JPY", "limits": [limit]},
        {"pattern": "lines:{id}", "currency": "JPY", "limits": [limit], "overdraftLimit": 20},
        {"pattern": "{name}", "currency": "JPY"},
    )
    for name in OVERDRAFT_LIMITS:
        ledger.store_template(
            name.replace(":", "-"),
            parameters={"amount": "amount"},
            movements=[make_movement("{amount}", [name], ["merchant"], "JPY")],
        )
    return ledger


@pytest.mark.parametrize("seed", range(6))
def test_random_commands_agree_with_the_model(seed):
    rng, ledger, model = random.Random(seed), create_ledger(), Model()
    planned_ids, outcomes = set(), set()
    for _ in range(300):
        ledger.now += timedelta(minutes=rng.choice([0, 1, 30, 90]))
        expected = deepcopy(model)
        expected.day = ledger.now.astimezone(ZoneInfo(TIME_ZONE)).date().isoformat()
        if model.holds and rng.random() < 0.25:
            command_type, fields = apply_random_hold_change(rng, expected, planned_ids)
        else:
            apply_command = rng.choice([apply_random_transaction] * 2 + [apply_random_placement])
            command_type, fields = apply_command(rng, expected)
        try:
            stream, error_type = ledger.execute(command_type, **fields)[-1].stream, None
        except DomainError as error:
            error_type = type(error)
        assert error_type in (expected.errors or {None}), fields
        outcomes.add(error_type or command_type)
        if error_type is None:
            model = expected
            if command_type is PlaceHold:
                model.holds[stream] = model.holds.pop("new")
                planned_ids |= set() if "walletId" in fields else {stream}
        for name in [*OVERDRAFT_LIMITS, "merchant"]:
            if wallet := ledger.find_wallet(name):
                actual = wallet.balance_minor, wallet.available_minor, wallet.captured_minor
                assert actual == (model.balances[name], model.get_available(name), 0), fields

    assert len(outcomes) == 8, "each of the 5 commands and 3 errors must occur"
