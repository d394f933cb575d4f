"""Test harness: `counterfoil serve` in a subprocess, and clients of its API."""

import json
import os
import socket
import subprocess
import sys
import time
import uuid
from email import message_from_bytes, policy
from pathlib import Path

import httpx
import psycopg
import pyotp

from counterfoil.demo.setup import PASSWORDS
from counterfoil.domain.user import Role
from counterfoil.infra.limits import BUCKET_RATES, SERVICE_RATE
from tests.support import forked, leaks

COUNTERFOIL = str(Path(sys.executable).with_name("counterfoil"))
ROOT_EMAIL, ROOT_PASSWORD = "root@example.com", "correct horse battery"
LIFTED_LIMITS = {
    "COUNTERFOIL_RATE_LIMIT": SERVICE_RATE,
    "COUNTERFOIL_ROUTE_LIMITS": ",".join(f"{name}={SERVICE_RATE}" for name in BUCKET_RATES),
}


def wait_until(predicate, timeout_s=60):
    """Poll `predicate` and return its first truthy result. Fail after `timeout_s` seconds."""
    deadline = time.monotonic() + timeout_s
    while not (result := predicate()):
        assert time.monotonic() < deadline, f"{predicate} still false after {timeout_s} s"
        time.sleep(0.05)
    return result


def find_free_port():
    """Return an unused TCP port on the loopback interface."""
    with socket.create_server(("127.0.0.1", 0)) as server_socket:
        return server_socket.getsockname()[1]


def get_response_data(response, status=None):
    """Assert that `response` has `status` (default: any 2xx), and return its `data` field."""
    assert response.status_code == status if status else response.is_success, response.text
    return response.json()["data"]


def get_response_error(response):
    """Assert that `response` is an error, and return its HTTP status and error code."""
    assert response.is_error, response.text
    return response.status_code, response.json()["error"]["code"]


def make_unique_name(prefix=""):
    return prefix + uuid.uuid4().hex[:16]


def parse_mail(content):
    return message_from_bytes(content, policy=policy.default)


def get_mail_body(message, kind="plain"):
    """Return the body of the email `message` whose MIME subtype is `kind`."""
    return message.get_body([kind]).get_content()


def build_clock_sql(expression, *, accept=True):
    """Return SQL that makes `expression` the ledger's clock, and accepts the jump if `accept`."""
    return (
        "CREATE OR REPLACE FUNCTION counterfoil_now() RETURNS timestamptz LANGUAGE sql"
        f" RETURN {expression};"
    ) + ("SELECT counterfoil_accept_clock(clock_timestamp())" if accept else "")


def build_clock_offset_sql(interval):
    """Return SQL that sets the ledger's clock `interval` ahead of real time, in every process."""
    return build_clock_sql(f"clock_timestamp() + interval '{interval}'")


def build_entries(*legs):
    """Build JSON entries from (wallet id, amount) `legs`. A negative amount is a debit."""
    return [
        {
            "walletId": wallet,
            "type": "DEBIT" if amount.startswith("-") else "CREDIT",
            "amount": amount.removeprefix("-"),
        }
        for wallet, amount in legs
    ]


class ApiClient(httpx.Client):
    """Opens a connection per request, so that requests are distributed across workers."""

    def __init__(self, port, token=None):
        super().__init__(
            base_url=f"http://127.0.0.1:{port}/api/v1",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            limits=httpx.Limits(max_keepalive_connections=0),
            timeout=60,
            verify=False,  # No TLS is used, and loading certificates is slow.
            trust_env=False,
            event_hooks={"response": [leaks.collect_secrets]},
        )
        self.token = token
        self.user = self.refresh_token = self.ledger = None

    def command(self, path, body=None, key=None, method="POST"):
        """Send `body` to `path` with the idempotency `key` (default: a unique one)."""
        return self.request(
            method, path, json=body, headers={"Idempotency-Key": key or make_unique_name()}
        )

    def wallet(self, currency="USD", balance=None, **fields):
        """As a service, open a wallet, fund it with `balance`, and return its id."""
        body = {"name": make_unique_name("test:"), "currency": currency, **fields}
        wallet_id = get_response_data(self.post("/ledger/wallets", json=body))["id"]
        if balance:
            self.fund(wallet_id, balance, currency)
        return wallet_id

    def fund(self, wallet, amount, currency="USD"):
        """As a service, credit `amount` to `wallet` from a new ASSET wallet."""
        get_response_data(
            self.journal((self.wallet(currency, type="ASSET"), f"-{amount}"), (wallet, amount))
        )

    def journal(self, *legs, key=None, **fields):
        """Post a transaction of (wallet id, amount) `legs`. A negative amount is a debit."""
        return self.command(
            "/ledger/transactions", {"entries": build_entries(*legs), **fields}, key
        )

    def transfer(self, sender, receiver, amount, currency="USD", key=None, **fields):
        """Post a transfer. `sender` may be None for a user; `receiver` may be an email address."""
        body = {"amount": amount, "currency": currency, **fields}
        body["receiverEmail" if "@" in receiver else "receiverWalletId"] = receiver
        if sender:
            body["senderWalletId"] = sender
        return self.command("/transactions/transfer", body, key)

    def balance(self, wallet, field="balance", **query):
        """Fetch `field` of the balance of `wallet`."""
        return get_response_data(self.get(f"/accounts/wallets/{wallet}/balance", params=query))[
            field
        ]

    def approve(self, response):
        """As an administrator, approve the pending approval named in the 202 `response`."""
        return self.post(
            f"/admin/approvals/{get_response_data(response, 202)['approvalId']}/approve"
        )

    def enable_totp(self, password=ROOT_PASSWORD):
        """Enable TOTP, and return the authenticator and the recovery codes."""
        body = {"password": password}
        response = self.post("/auth/totp/setup", json=body)
        if response.is_error and get_response_error(response) == (403, "TOTP_SETUP_REQUIRED"):
            body["setupCode"] = self.ledger.create_setup_code(self.user["email"])
            response = self.post("/auth/totp/setup", json=body)
        authenticator = pyotp.parse_uri(get_response_data(response)["uri"])
        return authenticator, get_response_data(
            self.post("/auth/totp/confirm", json={"code": authenticator.now()})
        )["recoveryCodes"]

    def own_wallets(self):
        """Fetch the user's wallets, keyed by currency."""
        return {wallet["currency"]: wallet for wallet in self.all("/accounts/wallets")}

    def all(self, path, **query):
        """Fetch the rows of every page of the list endpoint `path`."""
        rows = []
        while True:
            response = self.get(path, params=query)
            rows += get_response_data(response)
            if not (cursor := response.json()["meta"]["nextCursor"]):
                return rows
            query["cursor"] = cursor


class LedgerServer:
    """One ledger: its environment, its CLI and, after `start`, its server process."""

    def __init__(self, directory, **settings):
        directory.mkdir(exist_ok=True)
        self.folder = directory
        self.port = find_free_port()
        self.log_path = directory / "server.log"
        self.process = None
        inherited_env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("COUNTERFOIL_") and name not in ("DATABASE_URL", "REDIS_URL")
        }
        default_env = {"PORT": str(self.port), "COUNTERFOIL_DATA_DIR": str(directory / "data")}
        default_env["COUNTERFOIL_BCRYPT_COST"] = "4"
        self.env = inherited_env | default_env | LIFTED_LIMITS | settings
        self._service = None

    def cli(self, *arguments, status=0, stdin=None, env=None):
        """Run `counterfoil` with `arguments`, assert exit `status`, and return the result."""
        result = forked.run(list(map(str, arguments)), self.env | (env or {}), self.folder, stdin)
        assert result.returncode == status, result.stdout + result.stderr
        assert "Traceback" not in result.stderr, result.stderr
        return result

    def report(self, *arguments, status=0):
        """Run a CLI command with `--json`, and return its parsed output."""
        return json.loads(self.cli(*arguments, "--json", status=status).stdout)

    def init(self):
        """Run `counterfoil init` with the root user's credentials."""
        self.cli("init", "--email", ROOT_EMAIL, "--password-stdin", stdin=ROOT_PASSWORD)
        return self

    def start(self, *arguments, workers=2, program=None):
        """Start the server and wait until it is ready. Execute `program` if set, else fork."""
        serve_arguments = ["serve", "--workers", str(workers), *arguments]
        with self.log_path.open("ab") as log:
            if program:
                streams = {"stdout": log, "stderr": log}
                process_options = {"env": self.env, "cwd": self.folder}
                self.process = subprocess.Popen(
                    [program, *serve_arguments], **process_options, **streams
                )
            else:
                stream_paths = [os.devnull, self.log_path, self.log_path]
                self.process = forked.Command(serve_arguments, self.env, self.folder, stream_paths)
        wait_until(self.is_ready)
        return self

    def is_ready(self):
        assert self.process.poll() is None, self.log_path.read_text()
        try:
            return self.client().get("/health").is_success
        except httpx.TransportError:
            return False

    def stop(self):
        if self.process and self.process.poll() is None:
            self.process.terminate()
            assert self.process.wait(60) == 0

    def client(self, token=None):
        """Create an API client with the bearer `token`, or an anonymous one."""
        return ApiClient(self.port, token)

    @property
    def service(self):
        """A client with a service API key, created on first use."""
        if self._service is None:
            self._service = self.client(
                self.cli("keys", "create", "--name", "tests").stdout.strip()
            )
        return self._service

    def login(self, email, password=PASSWORDS[Role.CUSTOMER], **extra_fields):
        body = {"email": email, "password": password, **extra_fields}
        session = get_response_data(self.client().post("/auth/login", json=body))
        client = self.client(session["token"])
        client.user, client.refresh_token = session["user"], session["refreshToken"]
        client.ledger = self
        return client

    def create_setup_code(self, email):
        return self.cli("users", "setup-code", email).stdout.strip()

    def admin(self):
        """Log in as the demo's ADMIN user."""
        return self.login("admin@novapay.com", PASSWORDS[Role.ADMIN])

    def corporate(self):
        """Log in as the demo's CORPORATE user."""
        return self.login("corporate@acmecorp.com", PASSWORDS[Role.CORPORATE])

    def super_admin(self):
        """Log in as the demo's SUPER_ADMIN user."""
        return self.login("superadmin@novapay.com", PASSWORDS[Role.SUPER_ADMIN])

    def new_user(self, **balances):
        """Register and log in a verified customer, with `balances` by currency."""
        email = make_unique_name() + "@example.com"
        body = {"email": email, "password": ROOT_PASSWORD, "firstName": "Test", "lastName": "User"}
        created_user = get_response_data(self.client().post("/auth/register", json=body))["user"]
        get_response_data(self.service.post(f"/admin/users/{created_user['id']}/vouch", json={}))
        client = self.login(email, ROOT_PASSWORD)
        for currency, amount in balances.items():
            wallet = get_response_data(
                client.post("/accounts/wallets", json={"currency": currency})
            )
            if amount:
                self.service.fund(wallet["id"], amount, currency)
        return client

    def mail(self, address):
        """Return the emails that a demo stored for `address`, oldest first."""
        files = sorted(Path(self.env["COUNTERFOIL_DATA_DIR"]).glob("mail/*.eml"))
        contents = map(Path.read_bytes, files)
        header = f"\r\nTo: {address}\r\n".encode()
        return [parse_mail(content) for content in contents if header in content]

    def sql(self, statement, parameters=None):
        """Execute `statement` as a superuser with triggers disabled, and return any rows."""
        url = self.env.get("DATABASE_URL") or self.cli("database-url").stdout.strip()
        with psycopg.connect(url, options="-c session_replication_role=replica") as connection:
            cursor = connection.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else None

    def head(self):
        """Return the position of the last event in the log."""
        return self.sql("SELECT max(notification_id) FROM counterfoil_events")[0][0]
