"""A fake of Etherscan's V2 proxy module, which serves receipts from an anvil node."""

import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread
from urllib.parse import parse_qs, urlsplit

RATE_LIMITED = {"status": "0", "message": "NOTOK", "result": "Max rate limit reached"}
NOT_FOUND = {"jsonrpc": "2.0", "id": 1, "result": None}
NO_RESPONSE = sentinel("NO_RESPONSE")


@contextmanager
def run_etherscan(node):
    """Yield a server whose `responses` overrides the response for a transaction hash."""
    closing = Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            [transaction] = parse_qs(urlsplit(self.path).query)["txhash"]
            response = server.responses.get(transaction)
            if response is NO_RESPONSE:
                closing.wait()
                return
            response = response or {"result": node.rpc("eth_getTransactionReceipt", transaction)}
            with suppress(ConnectionError):
                self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(response).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.responses = {}
        Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            closing.set()
            server.shutdown()
