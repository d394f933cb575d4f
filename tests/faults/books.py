"""API callers that retry, and the ledger state that their acknowledged commands imply."""

import itertools
import time
from collections import Counter
from contextlib import suppress
from decimal import Decimal
from threading import Lock

import httpx

from counterfoil.demo.setup import PASSWORDS
from counterfoil.domain.user import Role
from tests.faults.rig import TOKEN
from tests.support.harness import ROOT_PASSWORD, get_response_data

TIMEOUT_S = 30


class InvariantViolation(AssertionError):
    """A durability, exactly-once or availability guarantee was violated."""


def to_cents(amount):
    return int(Decimal(amount) * 100)


class Caller:
    """A service or user that retries requests, and logs in again if Valkey loses the session."""

    def __init__(self, environment, client, password=None):
        self.user, self._password, self._token = client.user, password, client.token
        self._servers = [ledger.client() for ledger in environment.ledgers]
        for server in self._servers:
            server.headers.update(client.headers)
        self.retries, self.slowest_s = 0, 0

    def request_with_retry(self, servers, method, path, body=None, key=None):
        """Retry a request on each index in `servers` in turn, until it gets a final response."""
        started_at = time.monotonic()
        for server in itertools.cycle(servers):
            with suppress(httpx.TransportError):
                if response := self._try_request(self._servers[server], method, path, body, key):
                    self.slowest_s = max(self.slowest_s, time.monotonic() - started_at)
                    return response
            if time.monotonic() - started_at > TIMEOUT_S:
                break
            self.retries += 1
            time.sleep(0.05)
        raise InvariantViolation(f"no service: {method} {path} had no answer for {TIMEOUT_S} s")

    def _try_request(self, server, method, path, body, key):
        """Send one request. Return the response, or None if the request must be retried."""
        headers = {"Authorization": f"Bearer {self._token}"}
        headers |= {"Idempotency-Key": key} if key else {}
        body_argument = {"content" if isinstance(body, str) else "json": body}
        response = server.request(method, path, headers=headers, **body_argument)
        if response.status_code == 500 or "has been altered" in response.text:
            raise InvariantViolation(f"failed: {method} {path} answered {response.text}")
        if "BUSINESS_NOT_FOUND" in response.text:  # The documented response to a database outage.
            return None
        if response.status_code == 401 and self.user:
            login = {"email": self.user["email"], "password": self._password}
            if (login_response := server.post("/auth/login", json=login)).status_code != 503:
                self._token = get_response_data(login_response)["token"]
            return None
        return None if response.status_code == 503 else response


class ExpectedState:
    """The test's callers and wallets, and the expected effects of acknowledged commands."""

    def __init__(self, environment):
        ledger = environment.ledgers[0]
        service, employer = ledger.service, ledger.corporate()
        get_response_data(
            service.post("/admin/assets", json={"code": TOKEN, "decimals": 2, "chain": "ethereum"})
        )
        buyer = ledger.new_user(USD="9000000", **{TOKEN: "9000000"})
        seller = ledger.new_user(USD="9000000", EUR=None)
        shop = {"name": "A shop", "reportingPeriod": "monthly", "reportingTimezone": "UTC"}
        seller.headers["X-Business-Id"] = get_response_data(seller.post("/businesses", json=shop))[
            "id"
        ]
        self.service = Caller(environment, service)
        self.buyer, self.seller = (
            Caller(environment, user, ROOT_PASSWORD) for user in (buyer, seller)
        )
        self.employer = Caller(environment, employer, PASSWORDS[Role.CORPORATE])
        self.callers = self.service, self.buyer, self.seller, self.employer
        self.wallets = {
            "bank": service.wallet(type="ASSET"),
            "rich": service.wallet(balance="900000000"),
            **{name: service.wallet() for name in ("shop", "scarce", "probe", "imported")},
            "buyer": buyer.own_wallets()["USD"]["id"],
            "seller": seller.own_wallets()["USD"]["id"],
            "euros": seller.own_wallets()["EUR"]["id"],
            "employer": employer.own_wallets()["USD"]["id"],
        }
        service.fund(self.wallets["employer"], "9000000")
        self._ledger, self._amounts, self._lock = ledger, itertools.count(), Lock()
        self.years = itertools.count(1990)
        self.reset_baseline()

    def reset_baseline(self):
        """Use the ledger's current balances and head as the baseline, and clear the effects."""
        balance = self._ledger.service.balance
        self.balances = Counter(
            {name: to_cents(balance(id_)) for name, id_ in self.wallets.items()}
        )
        self.start_position, self.effects = self._ledger.head(), Counter()
        self.acknowledged, self.rejected_count, self.payroll_ids, self.attestation_ids = (
            [],
            0,
            [],
            [],
        )

    def next_amount(self):
        """Return a different amount on each call, so that two errors cannot cancel out."""
        return 100 + next(self._amounts) % 40_000

    def expect_transaction(self, kind, **legs):
        """Expect one transaction of type `kind`. `legs` maps wallet names to signed cents."""
        with self._lock:
            self.effects[kind, frozenset(legs.items())] += 1
            self.balances.update(legs | {"bank": -legs.get("bank", 0)})  # Debit-normal.

    def expect_events(self, *streams):
        """Expect one more event in each of `streams`."""
        with self._lock:
            self.effects.update(("event", stream) for stream in streams)
