"""The gunicorn pool under the supervisor, with a minimal application and no database."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection, RemoteDisconnected

import psutil
import pytest

from tests.faults.rig import have_exited
from tests.support.harness import wait_until

SERVER_SCRIPT = """
import os, socket, sys, time
from contextlib import nullcontext
from counterfoil.http.admission import Admission
from counterfoil.infra.telemetry import logs
from counterfoil.server import http_server, supervisor, worker_pool

async def app(scope, receive, send):
    if scope["type"] == "lifespan":
        for phase in ("startup", "shutdown"):
            await receive()
            await send({"type": f"lifespan.{phase}.complete"})
        return
    if scope["path"] == "/block":
        time.sleep(300)
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": b"%d" % os.getpid()})

logs.configure("info")
listener = socket.socket(fileno=int(sys.argv[1]))
worker_pool.HEARTBEAT_TIMEOUT_S = int(sys.argv[2])
http_server.DRAIN_TIMEOUT_S = 0  # A reload must not apply it.
context = lambda: nullcontext(lambda _: Admission(app))
supervisor.supervise_children(
    {"pool": lambda: worker_pool.run_worker_pool("api", listener, 1, context)},
    reload_name="pool",
    keep_fds=[listener.fileno()],
    on_tick=lambda: None,
)
"""


@contextmanager
def start_server(heartbeat_timeout_s=60):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        descriptor = listener.fileno()
        command = [sys.executable, "-c", SERVER_SCRIPT, str(descriptor), str(heartbeat_timeout_s)]
        with (
            subprocess.Popen(command, pass_fds=[descriptor], stderr=subprocess.PIPE) as server,
            closing(HTTPConnection(*listener.getsockname(), timeout=60)) as connection,
        ):
            try:
                yield server, connection
            finally:
                server.kill()


def fetch_worker_pid(connection, path="/"):
    connection.request("GET", path)
    return int(connection.getresponse().read())


def stop_and_read_log(server):
    server.terminate()
    log_lines = server.communicate()[1].splitlines()
    assert server.returncode == 0
    return [json.loads(line) for line in log_lines]


def test_reload_replaces_worker_without_failing_a_request():
    with (
        start_server() as (server, connection),
        closing(HTTPConnection(connection.host, connection.port, timeout=60)) as upload,
    ):
        old_worker = psutil.Process(fetch_worker_pid(connection))
        assert fetch_worker_pid(upload) == old_worker.pid
        upload.request("POST", "/", b"a", {"Content-Length": "2"})

        server.send_signal(signal.SIGHUP)

        # The client keeps its connection alive and never retries.
        wait_until(lambda: fetch_worker_pid(connection) != old_worker.pid)
        wait_until(lambda: all(c.status != "LISTEN" for c in old_worker.net_connections()))
        upload.send(b"b")
        assert int(upload.getresponse().read()) == old_worker.pid
        wait_until(lambda: have_exited([old_worker]))
        assert {entry["level"] for entry in stop_and_read_log(server)} == {"info"}


def test_blocked_worker_logs_its_stack_and_is_replaced():
    with start_server(heartbeat_timeout_s=3) as (server, connection):
        blocked_pid = fetch_worker_pid(connection)
        with pytest.raises(RemoteDisconnected):
            fetch_worker_pid(connection, "/block")
        assert fetch_worker_pid(connection) != blocked_pid
        messages = [entry["message"] for entry in stop_and_read_log(server)]
    assert any("event loop blocked" in message and "in app" in message for message in messages)


def test_killed_master_is_replaced_with_its_workers():
    with start_server() as (_, connection):
        old_worker = psutil.Process(fetch_worker_pid(connection))
        connection.close()
        old_worker.parent().kill()
        wait_until(lambda: have_exited([old_worker]))
        assert fetch_worker_pid(connection) != old_worker.pid
