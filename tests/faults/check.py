"""Compares the clients' acknowledged commands with the event log."""

import json
import re
from collections import Counter

from tests.faults.books import InvariantViolation
from tests.faults.clients import Client
from tests.support.harness import get_response_data

REPLAY_COUNT = 20
_RECORDS_SQL = "SELECT state FROM counterfoil_events WHERE notification_id > %s ORDER BY 1"
_COUNTED_TOPIC_PREFIXES = ("hold.", "escrow.", "inquiry.", "fx.quote_", "attestation.")
_COUNTED_TOPIC_PREFIXES += ("withdrawal.requested", "payout.ended")


def read_log(environment, expected_state):
    return [
        json.loads(state)
        for (state,) in environment.ledgers[0].sql(_RECORDS_SQL, [expected_state.start_position])
    ]


def compare_log(records, expected_state):
    """Raise if an effect in `records` is missing, duplicated or was never acknowledged."""
    actual, expected = _count_effects(records, expected_state.wallets), expected_state.effects
    streams = {record["stream"] for record in records}
    findings = {
        "lost": [*(expected - actual), *(set(_iterate_acknowledged_ids(expected_state)) - streams)],
        "applied twice": [effect for effect in actual - expected if effect in expected],
        "applied but never acknowledged": [effect for effect in actual if effect not in expected],
    }
    if messages := [
        f"{label}: {len(items)}, as {items[0]}" for label, items in findings.items() if items
    ]:
        raise InvariantViolation("; ".join(messages))


def check_attestation_proofs(expected_state):
    """Request a proof from each attestation, because its records are stored outside the log."""
    for attestation_id in expected_state.attestation_ids:
        response = expected_state.seller.request_with_retry(
            [0, 1], "GET", f"/attestations/{attestation_id}/proof?recordId=sale"
        )
        if not response.is_success:
            raise InvariantViolation(
                f"lost: the records of attestation {attestation_id}: {response.text}"
            )


def check_ledger(environment, expected_state):
    """Run every check after the clients have stopped. Return the number of new records."""
    client = Client(expected_state, 0)
    for job in expected_state.payroll_ids[-REPLAY_COUNT:]:
        client.await_payroll(job)
    for caller, path, body, key, first_response in _select_replays(expected_state.acknowledged):
        retry_response = caller.request_with_retry([0, 1], "POST", path, body, key)
        if retry_response.is_error or _extract_ids(
            get_response_data(retry_response)
        ) != _extract_ids(first_response):
            raise InvariantViolation(
                f"a retry of {path} was answered {retry_response.text}, and not {first_response}"
            )
    compare_log(records := read_log(environment, expected_state), expected_state)
    check_attestation_proofs(expected_state)
    for name, expected in expected_state.balances.items():
        if (actual := client.fetch_balance(name)) != expected:
            raise InvariantViolation(
                f"the wallet '{name}' shows {actual} cents, and not {expected}"
            )
    environment.ledgers[0].cli("audit", "verify")
    return len(records)


def _select_replays(acknowledged):
    """Return an even sample of the `acknowledged` requests, plus the last one to each route."""
    last_by_route = {re.sub(r"[-0-9a-f]{36}", "", request[1]): request for request in acknowledged}
    return [*acknowledged[:: len(acknowledged) // REPLAY_COUNT + 1], *last_by_route.values()]


def _count_effects(records, wallets):
    """Count the effects in `records`, keyed like `ExpectedState.effects`."""
    names = {wallet: name for name, wallet in wallets.items()}
    payroll_holds = {
        record["data"]["hold"] for record in records if record["topic"] == "payroll.submitted"
    }
    withdrawal_holds = {
        record["data"]["claimant"]["hold"]: f"hold of {record['stream']}"  # The API omits its id.
        for record in records
        if record["topic"] == "withdrawal.requested"
    }
    effects = Counter()
    for record in records:
        if record["topic"] == "transfer.posted":
            postings = [
                posting for posting in record["data"]["postings"] if posting["wallet"] in names
            ]
            legs = frozenset(
                (names[posting["wallet"]], int(posting["amount"])) for posting in postings
            )
            effects[record["data"]["kind"], legs] += 1
        elif (
            record["topic"].startswith(_COUNTED_TOPIC_PREFIXES)
            and record["stream"] not in payroll_holds
        ):
            effects["event", withdrawal_holds.get(record["stream"], record["stream"])] += 1
    return effects


def _extract_ids(response_data):
    """Return the ids in `response_data`. An import's response has none."""
    if isinstance(response_data, list):
        return [item["data"]["id"] for item in response_data if item["success"]]
    if response_data and "alreadyImported" in response_data:
        return []
    return [response_data.get("id") or response_data["jobId"]] if response_data else []


def _iterate_acknowledged_ids(expected_state):
    return (
        aggregate_id
        for *_, response_data in expected_state.acknowledged
        for aggregate_id in _extract_ids(response_data)
    )
