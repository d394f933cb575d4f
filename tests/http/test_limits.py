"""Rate limits, proxies, country blocking and CORS, on a server with two workers and low limits."""

import asyncio
from ipaddress import ip_address
from itertools import count
from pathlib import Path
from urllib.parse import unquote

import pytest
import redis
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from counterfoil.bootstrap import load_settings
from counterfoil.demo.setup import PASSWORDS
from counterfoil.domain.errors import RateLimitedError
from counterfoil.domain.user import Role
from counterfoil.http.origins import resolve_forwarded_address
from counterfoil.infra import redis_client
from counterfoil.infra.ip_networks import parse_networks
from counterfoil.infra.keyring import Keyring
from counterfoil.infra.limits import Rate, parse_rate
from counterfoil.infra.settings import BadSetting
from counterfoil.infra.windows import SlidingWindowLimiter
from tests.support.harness import (
    get_response_data,
    get_response_error,
    make_unique_name,
    wait_until,
)

LIMITED = 429, "RATE_LIMITED"
APP = "https://app.example.com"
REDIS_DB = "7"
_hosts = count(1)


def write_geoip_database(path, records):
    writer = MMDBWriter(ip_version=4)
    for network, record in records.items():
        writer.insert_network(IPSet([network]), record)
    writer.to_db_file(str(path))
    return str(path)


@pytest.fixture(scope="module")
def redis_link(servers, tmp_path_factory):
    """A symlink to the shared Redis socket. A test renames it to simulate an outage."""
    link = tmp_path_factory.mktemp("r") / "s"
    link.symlink_to(Path(unquote(servers.redis_url.removeprefix("unix://"))))
    return link


@pytest.fixture(scope="module")
def ledger(new_module_ledger, redis_link):
    geoip_records = {
        "203.0.113.0/25": {"country": {"iso_code": "AQ"}},
        "203.0.113.128/26": {"registered_country": {"iso_code": "BV"}},
        "203.0.113.192/26": {"country": {"iso_code": "FR"}},
    }
    return new_module_ledger(
        REDIS_URL=f"unix://{redis_link}?db={REDIS_DB}",
        COUNTERFOIL_RATE_LIMIT="12/hour",
        COUNTERFOIL_SERVICE_RATE_LIMIT="30/hour",
        COUNTERFOIL_ROUTE_LIMITS="login.account=2/hour,register.address=2/hour,quote.account=1/day",
        COUNTERFOIL_TRUSTED_PROXIES="127.0.0.1",
        COUNTERFOIL_CORS_ORIGINS=APP,
        COUNTERFOIL_GEOIP_DATABASE=write_geoip_database(
            redis_link.with_name("geo.mmdb"), geoip_records
        ),
        COUNTERFOIL_BLOCKED_COUNTRIES="aq, BV",
    ).start("--demo")


def create_proxied_client(ledger, address=None):
    """Return a client whose X-Forwarded-For is `address`, by default one unique to the call."""
    client = ledger.client()
    client.headers["X-Forwarded-For"] = address or f"198.51.100.{next(_hosts)}"
    return client


def test_a_user_has_one_window_over_all_workers_and_sessions(ledger, run_concurrently):
    sessions = [ledger.login("alice@example.com") for _ in range(2)]
    responses = run_concurrently(20, lambda n: sessions[n % 2].get("/accounts/me"))
    rejected_responses = [response for response in responses if response.is_error]
    assert [get_response_error(response) for response in rejected_responses] == [LIMITED] * 8
    assert 0 < int(rejected_responses[0].headers["Retry-After"]) <= 3600


def test_a_service_has_its_own_limit(ledger):
    client = ledger.client(ledger.cli("keys", "create", "--name", "busy").stdout.strip())
    assert [client.get("/assets/USD").status_code for _ in range(32)] == [200] * 30 + [429] * 2


def test_forbidden_requests_count_towards_the_limit(ledger):
    client = ledger.client(ledger.cli("keys", "create", "--name", "nosy").stdout.strip())
    assert [client.get("/accounts/me").status_code for _ in range(31)] == [403] * 30 + [429]


def test_login_server_error_does_not_count_as_a_failed_attempt(ledger):
    credentials = {"email": "unlucky@example.com", "password": "wrong"}
    ledger.sql("ALTER TABLE counterfoil_credentials RENAME TO mislaid")
    try:
        statuses = [
            create_proxied_client(ledger).post("/auth/login", json=credentials).status_code
            for _ in range(3)
        ]
    finally:
        ledger.sql("ALTER TABLE mislaid RENAME TO counterfoil_credentials")
    assert statuses == [500] * 3
    assert create_proxied_client(ledger).post("/auth/login", json=credentials).status_code == 401


def test_anonymous_requests_are_limited_by_address_except_health(ledger):
    client = create_proxied_client(ledger)
    assert [client.get("/accounts/me").status_code for _ in range(13)] == [401] * 12 + [429]
    assert get_response_error(client.get("/audit/checkpoint")) == LIMITED
    get_response_data(client.get("/health"))
    assert create_proxied_client(ledger).get("/accounts/me").status_code == 401


@pytest.mark.parametrize("email", ["emp1@acmecorp.com", "nobody@example.com"])
def test_wrong_passwords_are_counted_by_account_from_any_address(ledger, email):
    attempts = [
        {"email": email_variant, "password": "wrong"}
        for email_variant in (email, email, email.upper())
    ]
    responses = [
        create_proxied_client(ledger).post("/auth/login", json=credentials)
        for credentials in attempts
    ]
    assert [response.status_code for response in responses] == [401, 401, 429]


def test_failed_logins_do_not_lock_out_a_known_address_or_device(ledger):
    credentials = {"email": "emp2@acmecorp.com", "password": PASSWORDS[Role.EMPLOYEE]}
    known_client = create_proxied_client(ledger)
    device = {
        "deviceToken": get_response_data(known_client.post("/auth/login", json=credentials))[
            "deviceToken"
        ]
    }
    wrong_credentials = credentials | {"password": "wrong"}
    statuses = [
        create_proxied_client(ledger).post("/auth/login", json=wrong_credentials).status_code
        for _ in range(3)
    ]
    assert statuses == [401, 401, 429]
    get_response_data(known_client.post("/auth/login", json=credentials))
    get_response_data(create_proxied_client(ledger).post("/auth/login", json=credentials | device))


def test_successful_logins_are_not_counted_and_quotes_are(ledger):
    *_, employer = (ledger.corporate() for _ in range(3))
    body = {"fromCurrency": "USD", "toCurrency": "EUR", "sourceAmount": 1}
    assert [employer.post("/fx/quote", json=body).status_code for _ in range(2)] == [201, 429]
    get_response_data(employer.get("/accounts/me"))


def test_registrations_are_counted_by_ipv6_network(ledger):
    addresses = "2001:db8::1", "2001:db8::2", "2001:db8::3", "2001:db8:0:1::1"
    responses = [
        create_proxied_client(ledger, address).post("/auth/register", json={})
        for address in addresses
    ]
    assert [response.status_code for response in responses] == [400, 400, 429, 400]


def test_blocked_countries_are_rejected_except_for_health(ledger):
    for address in "203.0.113.1", "203.0.113.129", "203.0.113.200, 203.0.113.1":
        assert get_response_error(create_proxied_client(ledger, address).get("/openapi.json")) == (
            403,
            "COUNTRY_BLOCKED",
        )
        get_response_data(create_proxied_client(ledger, address).get("/health"))
    for address in "203.0.113.200", "198.51.100.250", "2001:db8::1":
        assert create_proxied_client(ledger, address).get("/openapi.json").is_success


def test_only_listed_origins_may_call_from_a_browser(ledger, demo):
    def send_preflight(server, origin):
        headers = {"Origin": origin, "Access-Control-Request-Method": "POST"}
        return server.client().options("/transactions/transfer", headers=headers).headers

    assert send_preflight(ledger, APP)["Access-Control-Allow-Origin"] == APP
    assert "Access-Control-Allow-Origin" not in send_preflight(ledger, "https://other.example.com")
    assert "Access-Control-Allow-Origin" not in send_preflight(demo, APP)
    response = create_proxied_client(ledger).get("/accounts/me", headers={"Origin": APP})
    assert "Retry-After" in response.headers["Access-Control-Expose-Headers"]


def test_security_headers_are_set(demo):
    page_headers = demo.client().get("/no-such-page").headers
    assert "frame-ancestors 'none'" in page_headers["Content-Security-Policy"]
    assert demo.service.get("/assets/USD").headers["X-Content-Type-Options"] == "nosniff"


def test_redis_outage_returns_503_to_users_but_not_to_services(ledger, servers, redis_link):
    bob, service = ledger.login("bob@example.com"), ledger.service
    renamed_link = redis_link.rename(redis_link.with_name("away"))
    with redis.from_url(servers.redis_url) as server:
        for client in server.client_list():
            if client["db"] == REDIS_DB:
                server.client_kill_filter(_id=client["id"])
    try:
        login = ledger.client().post("/auth/login", json={"email": "a@b.c", "password": "x"})
        assert (
            get_response_error(bob.get("/accounts/me"))
            == get_response_error(login)
            == (503, "UNAVAILABLE")
        )
        assert service.balance(service.wallet(balance="3")) == "3.00"
    finally:
        renamed_link.rename(redis_link)
    wait_until(lambda: bob.get("/accounts/me").is_success)


def run_with_windows(servers, limit, process_count, operation):
    """Run `operation` on `process_count` Windows that share one Redis counter and `limit`."""

    async def main():
        async with redis_client.connect(servers.redis_url) as client:
            arguments = client, Keyring(make_unique_name()), "turns", limit
            return await operation(
                [SlidingWindowLimiter(*arguments, strict=True) for _ in range(process_count)]
            )

    return asyncio.run(main())


@pytest.mark.parametrize("limit", [1, 199, 600, 1234])
def test_processes_together_stay_within_a_limit_and_near_it(servers, limit):
    async def take_concurrently(windows):
        attempts = (windows[n % 3].take("a") for n in range(limit + 50))
        return await asyncio.gather(*attempts, return_exceptions=True)

    results = run_with_windows(servers, Rate(limit, 3600), 3, take_concurrently)
    assert limit - 3 * (limit // 100 if limit >= 200 else 0) <= results.count(None) <= limit
    assert {type(response) for response in results} == {type(None), RateLimitedError}


def test_request_is_allowed_after_the_reported_wait(servers):
    async def exhaust_and_retry(windows):
        (window,) = windows
        with pytest.raises(RateLimitedError) as raised:  # noqa: PT012
            while True:
                await window.take("a")
        await asyncio.sleep(raised.value.wait_s)
        await window.take("a")

    run_with_windows(servers, Rate(2, 1), 1, exhaust_and_retry)


@pytest.mark.parametrize(
    ("peer", "forwarded", "expected_address"),
    [
        ("192.0.2.1", "198.51.100.1", "192.0.2.1"),
        ("10.0.0.1", None, "10.0.0.1"),
        ("10.0.0.1", "192.0.2.9, 198.51.100.1, 10.0.0.2", "198.51.100.1"),
        ("::ffff:10.0.0.1", "198.51.100.1:5000", "198.51.100.1"),
        ("10.0.0.1", "[2001:db8::1]:443", "2001:db8::1"),
        *(
            ("10.0.0.1", f"192.0.2.9, {invalid_entry}", "10.0.0.1")
            for invalid_entry in ("unknown", "[", "a:b", "")
        ),
    ],
)
def test_forwarded_address_is_used_only_from_a_trusted_proxy(peer, forwarded, expected_address):
    assert resolve_forwarded_address(peer, forwarded, parse_networks("10.0.0.0/8")) == ip_address(
        expected_address
    )


def test_rates_are_parsed():
    assert [parse_rate("600/minute"), parse_rate(" 10 / 15 Minutes")] == [
        Rate(600, 60),
        Rate(10, 900),
    ]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("RATE_LIMIT", value) for value in ("600", "0/minute", "5/fortnight")),
        ("ROUTE_LIMITS", "logon=1/hour"),
        ("TRUSTED_PROXIES", "proxy"),
        *(("CORS_ORIGINS", value) for value in ("*", f"{APP}/")),
        *(("GEOIP_DATABASE", value) for value in ("missing.mmdb", __file__)),
        *(("BLOCKED_COUNTRIES", value) for value in ("France", "FR")),
    ],
)
def test_invalid_setting_error_names_the_setting(name, value):
    with pytest.raises(BadSetting, match=name):
        load_settings({f"COUNTERFOIL_{name}": value})


def test_a_database_with_no_countries_is_rejected(tmp_path):
    path = write_geoip_database(
        tmp_path / "asn.mmdb", {"192.0.2.0/24": {"autonomous_system_number": 1}}
    )
    with pytest.raises(BadSetting, match="iso_code"):
        load_settings({"COUNTERFOIL_GEOIP_DATABASE": path})
