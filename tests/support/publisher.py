"""A fake external site that serves one file over HTTP."""

from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread


class Publisher(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/file"
        self.asked = 0
        self.flowing = Event()
        """While this event is clear, the response streams headers and never completes."""
        self.publish(b"")
        Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def publish(self, content, status=200):
        """Serve `content` with HTTP `status` to all later requests."""
        self.content, self.status = content, status
        self.flowing.set()

    def server_close(self):
        self.flowing.set()
        self.shutdown()
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked += 1
        self.server.path, self.server.headers = self.path, self.headers
        with suppress(ConnectionError):
            self.send_response(self.server.status)
            while not self.server.flowing.wait(0.05):
                self.send_header("X-Wait", "1")
                self.flush_headers()
            self.end_headers()
            self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass
