"""Bad bodies, sent to an API process that has little memory to spare."""

import socket
import sys
from contextlib import suppress

import psutil

from counterfoil.http.decoding import MAX_BODY_BYTES
from tests.faults.rig import find_descendant
from tests.support.harness import get_response_error

SPARE_BYTES = 64 * 2**20
HUGE_BYTES = 4 * SPARE_BYTES
SHORT_TIMEOUT_SCRIPT = f"""#!{sys.executable}
from counterfoil.cli import main
from counterfoil.server import connections
connections.READ_TIMEOUT_S = 0.5
main.main()
"""
"""`counterfoil`, but the test need not wait ten seconds for it to give up on a slow body."""


def send_request_head(ledger, path, framing):
    connection = socket.create_connection(("127.0.0.1", ledger.port), timeout=30)
    connection.sendall(
        f"POST /api/v1{path} HTTP/1.1\r\nHost: a\r\nIdempotency-Key: a\r\n"
        f"Authorization: Bearer {ledger.service.token}\r\n{framing}\r\n\r\n".encode()
    )
    return connection


def read_status(connection, chunks=()):
    """Send `chunks` until the server closes the connection, then return the status code."""
    with connection:
        with suppress(ConnectionError):
            for chunk in chunks:
                connection.sendall(chunk)
        return int(connection.recv(12).split()[1])


def test_bad_bodies_are_refused_under_a_memory_cap(new_ledger, tmp_path):
    (program := tmp_path / "short_timeout").write_text(SHORT_TIMEOUT_SCRIPT)
    program.chmod(0o700)
    ledger = new_ledger().start("--demo", "--no-background", workers=1, program=program)
    service, path = ledger.service, "/ledger/transactions"
    wallet = service.wallet(balance="1.00")
    api = find_descendant(ledger.process, "counterfoil api")
    api.rlimit(psutil.RLIMIT_AS, (api.memory_info().vms + SPARE_BYTES,) * 2)

    megabytes = [b" " * 2**20] * (HUGE_BYTES // 2**20)
    for target in (path, "/ledger/imports"):
        assert (
            read_status(
                send_request_head(ledger, target, f"Content-Length: {HUGE_BYTES}"), megabytes
            )
            == 413
        )
    chunks = (b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in megabytes)
    assert read_status(send_request_head(ledger, path, "Transfer-Encoding: chunked"), chunks) == 413

    nested = b'{"transactions":['.ljust(MAX_BODY_BYTES, b"[")
    response = service.post(f"{path}/batch", content=nested, headers={"Idempotency-Key": "a"})
    assert get_response_error(response) == (400, "VALIDATION_ERROR")
    assert "nested too deeply" in response.text

    slow = [
        send_request_head(ledger, path, f"Content-Length: {MAX_BODY_BYTES}")
        for _ in range(HUGE_BYTES // MAX_BODY_BYTES)
    ]
    for connection in slow:
        connection.sendall(b"{")
    assert {read_status(connection) for connection in slow} == {408}

    service.fund(wallet, "2.00")
    assert service.balance(wallet) == "3.00"
    assert find_descendant(ledger.process, "counterfoil api") == api
    assert "MemoryError" not in ledger.log_path.read_text()
