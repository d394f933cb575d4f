"""A proxy for an EVM node that simulates the faults of RPC providers."""

import json
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx

API_KEY = "k3y0fTheProvider"


class Proxy:
    def __init__(self, upstream):
        self.url = None
        self.calls = Counter()
        self.senders = set()
        """The addresses whose next nonce was requested."""
        self.closing = threading.Event()
        self._upstream = upstream
        self._client = httpx.Client(trust_env=False, verify=False, timeout=30)
        self.reset()

    def reset(self):
        self.calls.clear()
        self.down = False
        self.max_range = None
        self.lag = 0
        """The number of latest blocks to hide, with their logs and receipts."""
        self.lagging_methods = None
        """If set, only these reach the lagging node, as behind a load balancer."""
        self.rate_limited_count = 0
        """How many requests will get HTTP 429."""
        self.retry_after = None
        self.request_count = 0
        self.dropped_response_count = 0
        """The number of broadcasts to forward without ever responding."""
        self.rewrite = {}
        """Maps a method to a function that transforms its result."""
        self.refuse = {}
        """Maps a method to the error message to respond with."""

    def handle_request(self, method, params):
        """Return the JSON-RPC response, or None to never respond."""
        self.calls[method] += 1
        if method == "eth_getTransactionCount" and params[1] in ("latest", "pending"):
            self.senders.add(params[0])
        if method in self.refuse:
            return {"error": {"code": -32000, "message": self.refuse[method]}}
        if method == "eth_getLogs" and self.max_range and "fromBlock" in params[0]:
            first, last = (int(params[0][end], 16) for end in ("fromBlock", "toBlock"))
            if last - first >= self.max_range:
                return {"error": {"code": -32005, "message": "that is more blocks than we allow"}}
        is_lagging = self.lag and method in (self.lagging_methods or [method])
        response = (
            self._forward_with_lag(method, params) if is_lagging else self._forward(method, params)
        )
        if method == "eth_sendRawTransaction" and self.dropped_response_count:
            self.dropped_response_count -= 1
            return None
        if method in self.rewrite:
            return {"result": self.rewrite[method](response["result"])}
        return response

    def _forward(self, method, params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self._client.post(self._upstream, json=body).json()

    def _forward_with_lag(self, method, params):
        head = max(int(self._forward("eth_blockNumber", [])["result"], 16) - self.lag, 0)

        def is_visible(item):
            number = isinstance(item, dict) and item.get("blockNumber", item.get("number"))
            return not number or int(number, 16) <= head

        if method == "eth_getLogs" and (block_hash := params[0].get("blockHash")):
            block = self._forward("eth_getBlockByHash", [block_hash, False])["result"]
            if not block or not is_visible(block):
                return {"error": {"code": -32000, "message": "unknown block"}}
        response = self._forward(
            method, [hex(head) if param == "latest" else param for param in params]
        )
        if isinstance(result := response.get("result"), list):
            return {"result": list(filter(is_visible, result))}
        return response if is_visible(result) else {"result": None}


@contextmanager
def run_proxy(upstream):
    """Run a `Proxy` for the URL `upstream` on a local port, and yield it."""
    proxy = Proxy(upstream)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            proxy.request_count += 1
            if proxy.down:
                self.send_error(503)
            elif proxy.rate_limited_count:
                proxy.rate_limited_count -= 1
                self.send_response(429)
                if proxy.retry_after is not None:
                    self.send_header("Retry-After", proxy.retry_after)
                self.end_headers()
            elif response := proxy.handle_request(request["method"], request["params"]):
                with suppress(ConnectionError):
                    self.send_response(200)
                    self.end_headers()
                    reply = response | {"jsonrpc": "2.0", "id": request["id"]}
                    self.wfile.write(json.dumps(reply).encode())
            else:
                proxy.closing.wait()

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    with Server(("127.0.0.1", 0), Handler) as server:
        proxy.url = f"http://127.0.0.1:{server.server_port}/v2/{API_KEY}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.closing.set()
            server.shutdown()
