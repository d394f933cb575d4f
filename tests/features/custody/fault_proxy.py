"""A provider's load balancer: one URL whose requests reach current, lagging and pruned backends."""

import json
import threading
from collections import Counter, deque
from contextlib import contextmanager, suppress
from enum import StrEnum, auto
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SNAPSHOT_COUNT = 3


class Fault(StrEnum):
    LAGGING = auto()
    PRUNED = auto()
    RATE_LIMITED = auto()
    RESPONSE_LOST = auto()
    """The node receives the broadcast, and the connection closes with no response."""
    BROADCAST_DELAYED = auto()
    """The connection closes, and the node receives the broadcast in a later round."""


READ_FAULTS = Fault.LAGGING, Fault.PRUNED, Fault.RATE_LIMITED
BROADCAST_FAULTS = Fault.RESPONSE_LOST, Fault.BROADCAST_DELAYED, Fault.RATE_LIMITED


class FaultProxy:
    def __init__(self, backends, random):
        self.url = None
        self.fault_counts = Counter()
        self.on_request = None
        """Called after the backend has handled a request, before the response is sent."""
        self._backends, self._random = backends, random
        self._snapshots, self._delayed_broadcasts = deque(maxlen=SNAPSHOT_COUNT), []
        self.set_faults()

    def set_faults(self, read_rate=0, broadcast_rate=0, lookup_fault=None, state_fault=None):
        """Set the fault probabilities. Providers also route by method, so `lookup_fault` applies
        to every log or transaction lookup, and `state_fault` to every account query."""
        self._read_rate, self._broadcast_rate = read_rate, broadcast_rate
        self._faults_by_method = {
            **dict.fromkeys(self._backends.LOOKUP_METHODS, lookup_fault),
            **dict.fromkeys(self._backends.STATE_METHODS, state_fault),
        }

    def record_snapshot(self):
        """Record the chain's state. A lagging backend serves one of the latest snapshots."""
        self._snapshots.append(self._backends.take_snapshot())

    def deliver_delayed_broadcasts(self):
        while self._delayed_broadcasts:
            self._backends.call_current(*self._delayed_broadcasts.pop())

    def handle_request(self, path, request):
        """Return the HTTP status and the JSON body, or None to close the connection."""
        backends = self._backends
        fault = self._choose_fault(backends.get_method(path, request))
        self.fault_counts[fault] += 1
        match fault:
            case None:
                return 200, backends.call_current(path, request)
            case Fault.LAGGING:
                snapshot = self._random.choice(self._snapshots)
                return 200, backends.call_lagging(snapshot, path, request)
            case Fault.PRUNED:
                return 200, backends.call_pruned(path, request)
            case Fault.RATE_LIMITED:
                return 429, backends.build_rate_limit_error(request)
            case Fault.RESPONSE_LOST:
                backends.call_current(path, request)
            case Fault.BROADCAST_DELAYED:
                self._delayed_broadcasts.append((path, request))
        return None

    def _choose_fault(self, method):
        if method == self._backends.BROADCAST_METHOD:
            rate, faults = self._broadcast_rate, BROADCAST_FAULTS
        elif fault := self._faults_by_method.get(method):
            return fault
        else:
            rate, faults = self._read_rate, READ_FAULTS
        return self._random.choice(faults) if self._random.random() < rate else None


@contextmanager
def run_fault_proxy(backends, random):
    proxy = FaultProxy(backends, random)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def handle(self):
            with suppress(ConnectionError):  # A crashed worker resets its connections.
                super().handle()

        def do_POST(self):
            content = self.rfile.read(int(self.headers["Content-Length"]))
            response = content and proxy.handle_request(self.path, json.loads(content))
            if on_request := proxy.on_request:
                on_request()
            if not response:
                self.close_connection = True
                return
            status, body = response[0], json.dumps(response[1]).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(body)))
            if status == 429:
                self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        proxy.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            server.shutdown()
