"""A fake webhook endpoint that records its requests."""

import json
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread


class Receiver(ThreadingHTTPServer):
    """Binds its port immediately, but refuses connections until `listen` is called."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}/hook?from=ledger"
        self.requests, self.accepted, self.connections = [], [], 0
        self.status = lambda event: 200
        self.headers, self.endless = {}, False
        self.answering = Event()
        self.answering.set()
        self._thread = Thread(target=self.serve_forever, args=[0.02], daemon=True)

    def listen(self):
        self.server_activate()
        self._thread.start()
        return self

    def verify_request(self, *_):
        self.connections += 1
        return True

    def server_close(self):
        self.answering.set()
        if self._thread.is_alive():
            self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        server, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        server.requests.append((body, dict(self.headers)))
        server.answering.wait()
        if (status := server.status(event := json.loads(body))) == 200:
            server.accepted.append(event)
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Length", str(2**60 if server.endless else 0))
            for header in server.headers.items():
                self.send_header(*header)
            self.end_headers()
            while server.endless:
                self.wfile.write(bytes(4096))

    def log_message(self, *_):
        pass
