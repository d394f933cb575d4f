"""The less usual ways in which clients speak HTTP, against the real server."""

import json
import socket
from contextlib import contextmanager
from http.client import HTTPResponse

import pytest

from tests.support.harness import get_response_data, make_unique_name, wait_until

H2C = "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAMAAABk\r\n"
CHUNKED = "Transfer-Encoding: chunked\r\n"
HEALTH = b"GET /health HTTP/1.1\r\nHost: a\r\n\r\n"


@contextmanager
def open_connection(demo):
    with socket.create_connection(("127.0.0.1", demo.port), timeout=20) as client:
        yield client


def build_request_head(service, path, headers):
    return (
        f"POST /api/v1{path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {service.token}\r\n"
        f"Idempotency-Key: {make_unique_name()}\r\n{headers}\r\n"
    ).encode()


def read_response(client):
    with HTTPResponse(client) as response:
        response.begin()
        return response.status, response.read()


@pytest.mark.parametrize("extra", ["", H2C, "Expect: 100-continue\r\n"])
@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_is_read_however_it_is_sent(demo, service, extra, chunked):
    body = (
        json.dumps({"name": (name := make_unique_name()), "currency": "USD"}).encode().ljust(20_000)
    )
    framing = CHUNKED if chunked else f"Content-Length: {len(body)}\r\n"
    if chunked:
        body = b"%x\r\n%b\r\n0\r\n\r\n" % (len(body), body)
    with open_connection(demo) as client:
        client.sendall(build_request_head(service, "/ledger/wallets", extra + framing) + body)
        status, response_body = read_response(client)
        assert status == 201, response_body
        assert json.loads(response_body)["data"]["name"] == name
        client.sendall(HEALTH)
        assert read_response(client)[0] == 200


def test_a_chunked_body_that_breaks_off_is_not_acted_on(demo, service):
    body, request_id = (
        b'{"name": "%b", "currency": "USD"}' % make_unique_name().encode(),
        make_unique_name(),
    )
    with open_connection(demo) as client:
        start = build_request_head(
            service, "/ledger/wallets", f"{CHUNKED}X-Request-Id: {request_id}\r\n"
        )
        client.sendall(start + b"%x\r\n%b\r\n" % (len(body), body))
        get_response_data(service.get("/health"))
    wait_until(lambda: request_id in demo.log_path.read_text())
    get_response_data(service.post("/ledger/wallets", content=body), 201)


def test_a_trailer_is_not_taken_for_a_header(demo, service):
    with open_connection(demo) as client:
        client.sendall(
            f"GET /api/v1/ledger/wallets HTTP/1.1\r\nHost: a\r\n{CHUNKED}\r\n"
            f"0\r\nAuthorization: Bearer {service.token}\r\n\r\n".encode()
        )
        assert read_response(client)[0] == 401


@pytest.mark.parametrize("extra", ["", "Connection: close\r\n"])
def test_a_client_that_sends_all_before_it_reads_hears_an_early_refusal(demo, service, extra):
    body = bytes(2**24)
    with open_connection(demo) as client:
        client.sendall(
            build_request_head(
                service, "/ledger/wallets", f"{extra}Content-Length: {len(body)}\r\n"
            )
        )
        client.sendall(body)
        assert read_response(client)[0] == 413


@pytest.mark.parametrize(
    ("start", "status"),
    [
        ("GET /health HTTP/1.0", 200),
        ("GET http://a/health HTTP/1.1", 200),
        ("GET /api/v1/%C3%A9%FF HTTP/1.1", 404),
        ("GET /api/v1/é HTTP/1.1", 400),
        ("GET /health?é=1 HTTP/1.1", 400),
        ("CONNECT a:1 HTTP/1.1", 400),
    ],
)
def test_odd_request_lines_are_answered(demo, start, status):
    with open_connection(demo) as client:
        client.sendall(f"{start}\r\nHost: a\r\n\r\n".encode("latin-1"))
        assert read_response(client)[0] == status
