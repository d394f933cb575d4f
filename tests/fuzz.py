"""`make fuzz`: Schemathesis against a populated demo, as a service, an administrator and a user.

Generated ids match nothing, so each case is sent twice: as generated, and with real values.
"""

import os
from collections import Counter
from random import Random

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode
from schemathesis.core.control import SkipTest
from schemathesis.specs.openapi import checks

from counterfoil.demo.cast import ADA, STUDIO
from counterfoil.demo.setup import PASSWORDS
from counterfoil.features.attestations.http import tenancy
from tests.support.catalogs import ROUTES
from tests.support.harness import make_unique_name
from tests.support.receiver import Receiver

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", "3"))
SEED = int(os.environ.get("FUZZ_SEED", "1"))
CHECKS = [
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]
STREAM_PATH = "/events/stream"
LIST_PATHS = {
    "approval": ["/admin/approvals"],
    "attestation": ["/attestations"],
    "business": ["/admin/businesses"],
    "escrow": ["/escrows"],
    "hold": ["/ledger/holds"],
    "inquiry": ["/inquiries"],
    "job": ["/payroll/jobs"],
    "subject": ["/ledger/wallets"],
    "transaction": ["/admin/transactions", "/transactions/history"],
    "user": ["/admin/users"],
    "wallet": ["/ledger/wallets", "/accounts/wallets"],
    "webhook": ["/webhooks"],
}


class FuzzContext:
    def __init__(self, ledger, receiver_url):
        self.receiver_url = receiver_url
        self.schema = schemathesis.openapi.from_dict(ledger.client().get("/openapi.json").json())
        self.url = str(ledger.client().base_url)
        self.session = requests.Session()
        self.session.trust_env = False
        self.logins = {
            "service": lambda: ledger.service,
            "administrator": ledger.super_admin,
            "customer": lambda: ledger.login(ADA.email, PASSWORDS[ADA.role]),
            "company": lambda: ledger.login(STUDIO.email, PASSWORDS[STUDIO.role]),
        }
        self.clients = {role: log_in() for role, log_in in self.logins.items()}
        self.business = self.clients["company"].get("/businesses/me").json()["data"]["id"]
        # Suspending one of these would make every later request fail.
        self.excluded_ids = {client.user["id"] for client in self.clients.values() if client.user}
        self.excluded_ids.add(self.business)
        self.random = Random(SEED)
        self.id_cache = {}
        self.statuses = Counter()
        self.succeeded = set()

    def fetch_ids(self, role, resource_type):
        """Return the ids of `resource_type` that `role` can list, without `excluded_ids`."""
        if not self.id_cache.get((role, resource_type)):
            client, headers = self.clients[role], {tenancy.HEADER: self.business}
            payloads = (
                client.get(path, headers=headers).json() for path in LIST_PATHS[resource_type]
            )
            rows = [row for payload in payloads for row in payload.get("data", ())]
            row_ids = (row.get("id") or row.get(f"{resource_type}Id") for row in rows)
            self.id_cache[role, resource_type] = [
                row_id for row_id in row_ids if row_id not in self.excluded_ids
            ]
        return self.id_cache[role, resource_type]

    def substitute_real_values(self, role, value, name=""):
        """Replace ids, currencies and amounts in `value` with valid ones, by field `name`."""
        if isinstance(value, dict):
            return {
                key: self.substitute_real_values(role, item, str(key))
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.substitute_real_values(role, item) for item in value]
        name = name.lower().replace("_", "")
        for resource_type in LIST_PATHS:
            if name.endswith(f"{resource_type}id") and (ids := self.fetch_ids(role, resource_type)):
                return self.random.choice(ids)
        real_values = {"currency": "USD", "amount": "1.00", "email": ADA.email, "period": "2026-11"}
        return next((item for suffix, item in real_values.items() if name.endswith(suffix)), value)

    def send_case(self, generated_case, role, use_real_values):
        """Send `generated_case` as `role`, and validate the response against the schema."""
        parts = {
            name: getattr(generated_case, name) for name in ("path_parameters", "query", "body")
        }
        parts = self.substitute_real_values(role, parts) if use_real_values else parts
        # The server must make outbound requests only to this run's receiver.
        if isinstance(body := parts["body"], dict):
            if "url" in body:
                body["url"] = self.receiver_url
            if generated_case.path == "/admin/fx" and "source" in body:
                body["source"] = "TABLE"
        elif generated_case.path in ("/webhooks", "/admin/fx") and isinstance(body, bytes | str):
            return
        headers = {
            **(generated_case.headers or {}),
            "Authorization": f"Bearer {self.clients[role].token}",
        }
        if use_real_values:
            headers |= {"Idempotency-Key": make_unique_name(), tenancy.HEADER: self.business}
        case = generated_case.operation.Case(
            **parts, headers=headers, media_type=generated_case.media_type
        )
        response = case.call(base_url=self.url, session=self.session, allow_redirects=False)
        self.statuses[response.status_code] += 1
        assert response.status_code < 500 or response.status_code == 503, (
            role,
            parts,
            response.text,
        )
        case.validate_response(response, checks=CHECKS)
        if response.status_code < 300:
            self.succeeded.add(generated_case.operation.label)
        elif response.status_code == 401:  # The session ended, or the token expired.
            self.clients[role] = self.logins[role]()


@pytest.fixture(scope="module")
def fuzz_context(new_module_ledger):
    with Receiver() as receiver:
        receiver.listen()
        url = f"http://127.0.0.1:{receiver.server_port}/"
        ledger = new_module_ledger(
            COUNTERFOIL_WEBHOOK_NETWORKS="127.0.0.1/32",
            COUNTERFOIL_ECB_URL=url,
            COUNTERFOIL_COINGECKO_URL=url,
        ).start("--demo", workers=1)
        ledger.cli("demo", "populate")
        yield (fuzz_context := FuzzContext(ledger, url))
        print(
            f"\n{len(fuzz_context.succeeded)} of {len(ROUTES)} operations succeeded:"
            f" {fuzz_context.statuses}"
        )


@pytest.mark.parametrize("mode", GenerationMode, ids=lambda mode: mode.value)
@pytest.mark.parametrize(
    "route",
    [route for route in ROUTES if route.path != STREAM_PATH],
    ids=lambda route: f"{route.method} {route.path}",
)
def test_every_response_conforms_to_the_openapi_document(fuzz_context, route, mode):
    operation = fuzz_context.schema[route.path][route.method]

    @seed(SEED)
    @settings(
        max_examples=EXAMPLES,
        derandomize=False,
        phases=[Phase.generate],  # The ledger's state changes, so a case cannot be shrunk.
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode))
    def collect_case(case):
        cases.append(case)

    cases = []
    try:
        collect_case()
    except Unsatisfiable, SkipTest:
        assert mode is GenerationMode.NEGATIVE, "only an operation with no input has no bad input"
    for case in cases:
        for role in fuzz_context.clients:
            fuzz_context.send_case(case, role, use_real_values=False)
            fuzz_context.send_case(case, role, use_real_values=True)


def test_most_operations_succeeded(fuzz_context):
    """A server that rejected every request would pass all of the above."""
    assert len(fuzz_context.succeeded) > len(ROUTES) / 2
    assert fuzz_context.statuses[503] < fuzz_context.statuses.total() / 100
