"""The address guard. Only the tests' own server is ever the target of a request."""

import asyncio
import socket
import ssl
from contextlib import aclosing
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from hypothesis import given
from hypothesis import strategies as st

from counterfoil.bootstrap import load_settings
from counterfoil.features.webhooks.infra import endpoint
from counterfoil.features.webhooks.infra.endpoint import Endpoint, NoResponseError
from counterfoil.infra import settings
from counterfoil.infra.ip_networks import is_permitted, parse_networks
from counterfoil.infra.retry_after import parse_retry_after
from tests.support.receiver import Receiver

NON_PUBLIC_ADDRESSES = """
0.0.0.0 10.1.2.3 100.64.0.1 127.0.0.1 127.9.9.9 168.63.129.16 169.254.1.1 172.31.0.1 192.0.0.192
192.168.0.1 198.18.0.1 203.0.113.1 224.0.0.1 240.0.0.1 255.255.255.255
:: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:100.64.0.1 64:ff9b::10.0.0.1 64:ff9b:1::1 2001::1
2001:db8::1 2002:a00:1:: fc00::1 fd12::1 fe80::1%eth0 fec0::1 ff0e::1
"""


@pytest.fixture
def receiver():
    with Receiver() as server:
        yield server.listen()


def post_webhook(url, allowed="127.0.0.1", **options):
    """POST to `url`, permitting the private networks `allowed`. Return the HTTP status."""

    async def main():
        async with aclosing(Endpoint(url, parse_networks(allowed), **options)) as target:
            return (await target.post({}, b"{}")).status

    return asyncio.run(main())


def test_only_public_addresses_are_permitted():
    public = ["8.8.8.8", "172.32.0.1", "2606:4700::1", "::ffff:8.8.8.8", "64:ff9b::8.8.8.8"]
    assert [
        address for address in NON_PUBLIC_ADDRESSES.split() + public if is_permitted(address, [])
    ] == public


def test_the_operator_allows_networks():
    allowed = parse_networks("10.1.0.0/16, fd12::/16")
    permitted = [
        address for address in NON_PUBLIC_ADDRESSES.split() if is_permitted(address, allowed)
    ]
    assert permitted == ["10.1.2.3", "fd12::1"]
    with pytest.raises(settings.BadSetting, match="COUNTERFOIL_WEBHOOK_NETWORKS"):
        load_settings({"COUNTERFOIL_WEBHOOK_NETWORKS": "office"})


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1", "2130706433", "[::ffff:127.0.0.1]"])
def test_loopback_is_rejected_in_any_notation(receiver, host):
    with pytest.raises(NoResponseError, match="not public"):
        post_webhook(receiver.url.replace("127.0.0.1", host), allowed="")
    assert receiver.connections == 0


def test_hostname_is_resolved_once_and_checked_by_address(receiver, monkeypatch):
    resolved_hosts, real_getaddrinfo = [], socket.getaddrinfo

    def resolve(host, *arguments):
        resolved_hosts.append(host)
        return real_getaddrinfo("127.0.0.1", *arguments)

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    url = receiver.url.replace("127.0.0.1", "hooks.test")
    assert post_webhook(url) == 200
    assert resolved_hosts == ["hooks.test"]
    assert receiver.requests[0][1]["host"] == f"hooks.test:{receiver.server_port}"
    with pytest.raises(NoResponseError, match="not public"):
        post_webhook(url, allowed="")
    assert receiver.connections == 1


def test_neither_a_redirect_nor_a_proxy_is_followed(receiver, monkeypatch):
    with Receiver() as other:
        for name in ("http_proxy", "HTTP_PROXY", "ALL_PROXY"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{other.server_port}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        receiver.status, receiver.headers = lambda _: 307, {"Location": other.listen().url}
        assert post_webhook(receiver.url) == 307
        assert other.connections == 0


def test_response_is_bounded_in_size_and_time(receiver):
    receiver.endless = True
    assert post_webhook(receiver.url, timeout_s=3600) == 200
    receiver.answering.clear()
    with pytest.raises(NoResponseError, match="no response within"):
        post_webhook(receiver.url, timeout_s=0.1)


def test_a_certificate_must_be_trusted_and_name_the_host(tmp_path, monkeypatch):
    key, name = Ed25519PrivateKey.generate(), x509.Name.from_rfc4514_string("CN=localhost")
    now, day = datetime.now(UTC), timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName("localhost")]), critical=False)
        .sign(key, None)
    )
    pem = tmp_path / "localhost.pem"
    pem.write_bytes(
        certificate.public_bytes(Encoding.PEM)
        + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with Receiver() as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        port = server.listen().server_port
        with pytest.raises(NoResponseError, match="TLS failed"):
            post_webhook(f"https://localhost:{port}")
        monkeypatch.setattr(endpoint, "_tls", lambda: ssl.create_default_context(cafile=pem))
        with pytest.raises(NoResponseError, match="TLS failed"):
            post_webhook(f"https://127.0.0.1:{port}")
        assert post_webhook(f"https://localhost:{port}") == 200
        assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("header_value", "expected_s"),
    [
        (b"120", 120),
        (b"Fri, 08 Jan 2027 12:02:00 GMT", 120),
        (b"Friday, 08-Jan-27 12:02:00 GMT", 120),
        (b"Fri Jan  8 12:02:00 2027", 120),
        (b"Fri, 08 Jan 2027 11:00:00 GMT", 0),
        (b"Fri, 08 Jan 99999999999999999999 11:00:00 GMT", None),
        (b"-5", None),
        (b"nan", None),
        (b"\xff", None),
    ],
)
def test_retry_after_is_seconds_or_a_date(header_value, expected_s):
    assert parse_retry_after(header_value, datetime(2027, 1, 8, 12, tzinfo=UTC)) == expected_s


@given(st.binary())
def test_any_retry_after_header_gives_a_delay(header_value):
    assert (parse_retry_after(header_value, datetime(2027, 1, 8, tzinfo=UTC)) or 0) >= 0
