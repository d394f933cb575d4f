"""Measure each page's latency, for a user with many transfers and for an administrator."""

import re
import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import bcrypt
import httpx
import pyotp

from benchmarks.ledger import HOST, Ledger, Server, make_credit, make_debit
from benchmarks.measurement import AMOUNT, InvalidRunError
from counterfoil.bootstrap import load_features
from counterfoil.commands.accounting.wallets import OpenLedgerWallet
from counterfoil.commands.principals.users import CreateUser
from counterfoil.domain.user import Profile, Role, User
from counterfoil.domain.wallet import Wallet
from counterfoil.http.pages.catalog import list_pages

PASSWORD = "for a scratch ledger"
_USER_TRANSFER_COUNT = 1_000
_SAMPLE_COUNT = 5
"""Few enough to keep within a user's rate limit."""


def time_pages(ledger: Ledger) -> dict[str, dict[str, float]]:
    """Return median page latencies in ms, slowest first. The administrator views the fee wallet."""
    server, password_hash = (
        ledger.server,
        bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode(),
    )
    roles = Role.CORPORATE, Role.SUPER_ADMIN
    commands = [
        CreateUser(role, Profile(f"{role.lower()}@example.com"), password_hash) for role in roles
    ]
    user, admin = (result.state(User) for result in server.cli.execute(commands))
    (wallet_result,) = server.cli.execute(
        [OpenLedgerWallet("busy", ledger.currency, owner_id=user.id)]
    )
    wallet = wallet_result.state(Wallet).id
    payers = ledger.wallets[:_USER_TRANSFER_COUNT]
    ledger.post_batch(
        [[make_debit(payer, AMOUNT), make_credit(wallet, AMOUNT)] for payer in payers]
    )
    ledger.catch_up()
    ledger.database.vacuum_and_checkpoint()
    transaction_id = server.call("GET", f"/transactions/history?walletId={wallet}")[0]["id"]
    ids = {"wallet_id": wallet, "transaction_id": transaction_id, "user_id": user.id}
    return {
        "user": _time_user_pages(server, user, "", ids),
        "administrator": _time_user_pages(
            server, admin, enable_totp(server, admin)[0], ids | {"wallet_id": ledger.fee_wallet}
        ),
    }


def enable_totp(server: Server, admin: User) -> list[str]:
    """Enable TOTP for `admin`, as a real ledger requires, and return the recovery codes."""
    admin_client = replace(server, key=server.cli.log_in([admin])[0])
    body = {"password": PASSWORD, "setupCode": server.cli.run("users", "setup-code", admin.id)}
    totp = pyotp.parse_uri(admin_client.call("POST", "/auth/totp/setup", body)["uri"])
    assert isinstance(totp, pyotp.TOTP)
    return list(
        admin_client.call("POST", "/auth/totp/confirm", {"code": totp.now()})["recoveryCodes"]
    )


@contextmanager
def open_browser_session(server: Server, user: User, code: str) -> Iterator[httpx.Client]:
    with httpx.Client(base_url=f"http://{HOST}:{server.port}", trust_env=False) as browser:
        (token,) = re.findall(r'name="_token" value="(\w+)"', browser.get("/login").text)
        form = {"_token": token, "email": user.profile.email, "password": PASSWORD, "code": code}
        if not browser.post("/login", data=form).is_redirect:
            raise InvalidRunError(f"a {user.role} could not log in")
        yield browser


def _time_user_pages(
    server: Server, user: User, code: str, ids: dict[str, object]
) -> dict[str, float]:
    medians = {}
    with open_browser_session(server, user, code) as browser:
        for page in list_pages(load_features(None)):
            has_all_ids = set(re.findall(r"{(\w+)}", page.path)) <= ids.keys()
            if page.method == "GET" and has_all_ids and user.role in (page.access or ()):
                responses = [browser.get(page.path.format_map(ids)) for _ in range(_SAMPLE_COUNT)]
                if error_statuses := [
                    response.status_code for response in responses if response.is_error
                ]:
                    raise InvalidRunError(f"GET {page.path} returned {error_statuses[0]}")
                latencies_ms = (response.elapsed.total_seconds() * 1000 for response in responses)
                medians[page.path] = statistics.median(latencies_ms)
    return dict(sorted(medians.items(), key=lambda item: -item[1]))
