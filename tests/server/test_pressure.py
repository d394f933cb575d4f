"""Requests that are too large, too slow or too many."""

import asyncio
import os
import select
import socket
import tracemalloc
from contextlib import ExitStack, asynccontextmanager

import pytest
from uvicorn import Config
from uvicorn.server import ServerState

from counterfoil.domain.errors import TooLargeError, UnavailableError
from counterfoil.http.admission import MAX_REQUESTS, SMALL_BODY_BYTES, Admission, MemoryBudget
from counterfoil.http.decoding import make_json_decoder
from counterfoil.http.routes.batches import TransactionBatch
from counterfoil.infra.telemetry.metrics import REQUESTS
from counterfoil.server.connections import (
    IDLE_TIMEOUT_S,
    MAX_PIPELINED,
    MIN_BYTES_PER_S,
    READ_TIMEOUT_S,
    SWEEP_INTERVAL_S,
    WRITE_TIMEOUT_S,
    Connection,
)
from counterfoil.server.http_server import duplicate_listener
from tests.support.harness import (
    get_response_data,
    get_response_error,
    make_unique_name,
    wait_until,
)

GET = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
POST = b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 10000000\r\n\r\n"


async def respond_ok(scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    body = bytes(2**24 if scope["path"] == "/large" else 0)
    headers = [(b"content-length", b"%d" % len(body))]
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    await send({"type": "http.response.body", "body": body})


@asynccontextmanager
async def open_connection(max_connections=1, app=respond_ok, state=None):
    """The real protocol on a real socket, whose sweeps the test makes."""
    config = Config(app, log_config=None, access_log=False, timeout_keep_alive=IDLE_TIMEOUT_S)
    connection = Connection(config, state or ServerState(), {})
    connection.max_connections = max_connections
    client_socket, server_socket = socket.socketpair()
    loop = asyncio.get_running_loop()
    transport, _ = await loop.connect_accepted_socket(lambda: connection, server_socket)
    reader, writer = await asyncio.open_connection(sock=client_socket)

    async def advance_time(seconds, sending=b""):
        for _ in range(int(seconds / SWEEP_INTERVAL_S)):
            if not transport.is_closing():
                writer.write(sending)
                await asyncio.sleep(0.002)
                connection.enforce_timeouts()
        return not transport.is_closing()

    try:
        async with asyncio.timeout(20):
            yield reader, writer, advance_time
    finally:
        writer.close()
        if connection.connections:
            transport.abort()
        await asyncio.sleep(0)


def run_in_loop(test):
    def run():
        asyncio.run(test())

    return run


@pytest.mark.parametrize(
    ("start", "periodic_data"), [(b"", b""), (GET[:-2], b"a"), (POST, b"a" * 100)]
)
def test_a_slow_request_is_refused(start, periodic_data):
    async def run():
        async with open_connection() as (reader, writer, advance_time):
            writer.write(start)
            assert await advance_time(READ_TIMEOUT_S - 1, periodic_data)
            assert not await advance_time(3, periodic_data)
            assert await reader.readexactly(12) == b"HTTP/1.1 408"

    asyncio.run(run())


@run_in_loop
async def test_a_fast_body_has_no_deadline_but_earns_no_timeout_credit():
    async with open_connection() as (_, writer, advance_time):
        writer.write(POST)
        assert await advance_time(3 * READ_TIMEOUT_S, bytes(2 * MIN_BYTES_PER_S))
        assert not await advance_time(READ_TIMEOUT_S + 1)


@run_in_loop
async def test_an_idle_connection_is_kept_for_a_while_and_blank_lines_buy_no_more():
    async with open_connection() as (reader, writer, advance_time):
        writer.write(GET)
        await reader.readuntil(b"\r\n\r\n")
        assert await advance_time(IDLE_TIMEOUT_S - 1, b"\r\n")
        assert not await advance_time(2, b"\r\n")
        assert await reader.read() == b""


@run_in_loop
async def test_pipelining_is_limited():
    async with open_connection() as (reader, writer, advance_time):
        writer.write(GET * MAX_PIPELINED)
        for _ in range(MAX_PIPELINED):
            assert (await reader.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 200")
        assert not await advance_time(SWEEP_INTERVAL_S, GET * 2 * MAX_PIPELINED)


@run_in_loop
async def test_an_unread_response_times_out():
    async with open_connection() as (_, writer, advance_time):
        writer.write(GET.replace(b"/", b"/large", 1))
        assert await advance_time(WRITE_TIMEOUT_S - 1)
        assert not await advance_time(WRITE_TIMEOUT_S)


@pytest.mark.parametrize(
    ("lines", "end", "status"), [(16, b"\r\n", b"200"), (17, b"\r\n", b"431"), (17, b"", b"431")]
)
def test_headers_have_a_limit(lines, end, status):
    async def run():
        async with open_connection() as (reader, writer, _):
            writer.write(GET[:-2] + b"A: %b\r\n" % (b"a" * 4000) * lines + end)
            assert await reader.readexactly(12) == b"HTTP/1.1 " + status

    asyncio.run(run())


@run_in_loop
async def test_trailers_have_the_same_limit():
    async with open_connection() as (reader, writer, _):
        writer.write(GET[:-2] + b"Transfer-Encoding: chunked\r\n\r\n0\r\nA: " + b"a" * 80_000)
        assert await asyncio.wait_for(reader.readexactly(12), 3) == b"HTTP/1.1 431"


@pytest.mark.parametrize(("sent", "status"), [(GET, b"200"), (b"", b"408")])
def test_a_stop_waits_a_moment_for_a_new_connections_request(sent, status):
    async def run():
        async with open_connection(state=(state := ServerState())) as (
            reader,
            writer,
            advance_time,
        ):
            (connection,) = state.connections
            connection.shutdown()
            writer.write(sent)
            assert not await advance_time(2)
            assert (await reader.read()).startswith(b"HTTP/1.1 " + status)

    asyncio.run(run())


@run_in_loop
async def test_a_client_that_is_refused_as_one_too_many_cannot_ask_again_at_once():
    admission = Admission(respond_ok)
    admission.stalled_count = -MAX_REQUESTS
    async with open_connection(app=admission) as (reader, writer, _):
        writer.write(GET)
        assert (await reader.readuntil(b"busy")).startswith(b"HTTP/1.1 503")
        admission.stalled_count = 0
        (waiting,) = asyncio.all_tasks() - {asyncio.current_task()}
        writer.write(GET)
        await reader.readuntil(b"HTTP/1.1 200")
        assert waiting.done()


@run_in_loop
async def test_a_stream_that_is_cut_short_does_not_look_whole():
    async def app(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"first", "more_body": True})
        (connection,) = state.connections
        connection.transport.write(bytes(2**24))  # With bytes unsent, it closes only later.
        connection.transport.close()
        connection.resume_writing()
        await send({"type": "http.response.body"})

    async with open_connection(app=app, state=(state := ServerState())) as (reader, writer, _):
        writer.write(GET)
        assert not (await reader.read()).endswith(b"0\r\n\r\n")


@run_in_loop
async def test_what_follows_a_request_cannot_make_it_look_refused():
    async with open_connection() as (reader, writer, _):
        writer.write(GET + b"nonsense\r\n")
        assert await reader.read() == b""


@run_in_loop
async def test_a_connection_too_many_is_refused():
    async with open_connection(max_connections=0) as (reader, _, _):
        response = await reader.read()
    assert response.startswith(b"HTTP/1.1 503")
    assert b"Retry-After: 1" in response


@run_in_loop
async def test_a_full_process_refuses_all_but_probes_and_streams_and_then_recovers():
    done = asyncio.Event()

    async def app(scope, receive, send):
        if scope["path"] == "/slow":
            await done.wait()
            raise ZeroDivisionError
        await send({"status": 200})

    async def get_response_start(path):
        sent = asyncio.Queue()
        await admission({"path": path}, None, sent.put)
        return sent.get_nowait()

    admission = Admission(app)
    held = asyncio.gather(
        *(get_response_start("/slow") for _ in range(MAX_REQUESTS)), return_exceptions=True
    )
    await asyncio.sleep(0)
    before = REQUESTS.rows["other", "other", 503][0]
    refused = await get_response_start("/api/v1/escrows")
    assert REQUESTS.rows["other", "other", 503][0] == before + 1
    assert (refused["status"], dict(refused["headers"])[b"retry-after"]) == (503, b"1")
    for path in ("/health", "/api/v1/events/stream"):
        assert (await get_response_start(path))["status"] == 200
    admission.stalled_count = 1
    assert (await get_response_start("/api/v1/escrows"))["status"] == 200
    admission.stalled_count = 0
    done.set()
    assert {type(error) for error in await held} == {ZeroDivisionError}
    assert (await get_response_start("/api/v1/escrows"))["status"] == 200


@run_in_loop
async def test_memory_budget_is_reserved_until_its_request_ends():
    budget = MemoryBudget("uploads", 2**20)

    async def request():
        budget.take(2**20)
        budget.take(SMALL_BODY_BYTES)
        with pytest.raises(UnavailableError, match="large uploads"):
            budget.take(SMALL_BODY_BYTES + 1)

    for _ in range(2):
        await asyncio.create_task(request())
        await asyncio.sleep(0)


def test_tiny_items_are_refused_before_they_are_made():
    decode, body = make_json_decoder(TransactionBatch[dict]), b'{"transactions":[' + b"{}," * 2**21
    tracemalloc.start()
    try:
        with pytest.raises(TooLargeError, match="too many items"):
            decode(body)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_concurrent_large_uploads_are_limited(demo, service):
    head = (
        "POST /api/v1/ledger/imports HTTP/1.1\r\nHost: a\r\nContent-Length: 134217728\r\n"
        f"Authorization: Bearer {service.token}\r\n\r\na"
    )
    with ExitStack() as stack:
        # Two processes have room for four.
        clients = [socket.create_connection(("127.0.0.1", demo.port)) for _ in range(5)]
        for client in clients:
            stack.enter_context(client).sendall(head.encode())
        refused = wait_until(lambda: select.select(clients, [], [], 0)[0])
        assert refused[0].recv(12) == b"HTTP/1.1 503"


def test_a_body_that_breaks_off_is_not_acted_on(demo, service):
    body = f'{{"name": "{make_unique_name()}", "currency": "USD"}}'
    with socket.create_connection(("127.0.0.1", demo.port)) as client:
        client.sendall(
            f"POST /api/v1/ledger/wallets HTTP/1.1\r\nHost: a\r\n"
            f"X-Request-Id: {(id_ := make_unique_name())}"
            f"\r\nContent-Length: {len(body) + 1}\r\n"
            f"Authorization: Bearer {service.token}\r\n\r\n{body}".encode()
        )
        get_response_data(service.get("/health"))
    wait_until(lambda: id_ in demo.log_path.read_text())
    get_response_data(service.post("/ledger/wallets", content=body), 201)


def test_an_unauthenticated_client_may_send_only_a_small_body(demo):
    response = demo.client().post("/auth/login", content=b"{}".ljust(SMALL_BODY_BYTES + 1))
    assert get_response_error(response) == (413, "PAYLOAD_TOO_LARGE")


def test_a_process_that_starts_does_not_make_the_others_block_on_the_listener():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        os.set_blocking(listener.fileno(), False)  # As another process has left it.
        for copy in duplicate_listener(listener):
            copy.close()
        assert not os.get_blocking(listener.fileno())
