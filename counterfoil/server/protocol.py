"""Changes to uvicorn's HTTP protocol: upgrades, trailers, write coalescing and closing."""

from asyncio import Transport
from collections.abc import Callable
from http import HTTPStatus
from typing import cast

from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol


class _CoalescingTransport:
    """Buffers the head of one response, to send it in one packet with the first body chunk."""

    __slots__ = ("_head", "_transport", "close", "is_closing")

    def __init__(
        self, transport: Transport, close: Callable[[], None], is_unbuffered: bool
    ) -> None:
        self._transport = transport
        self.close, self.is_closing = close, transport.is_closing
        self._head = b"" if is_unbuffered else None

    def write(self, data: bytes) -> None:
        """Buffer the first `data`, so that it is sent together with the second."""
        if self._head is None:
            self._head = data
        elif not self.is_closing():  # A truncated stream must not get its terminating chunk.
            self._transport.write(self._head + data)
            self._head = b""


class HttpProtocol(HttpToolsProtocol):
    _is_discarding_input = False

    def _parse_data(self, data: bytes | memoryview) -> None:
        """Feed `data` to the parser. Decline an upgrade, and respond 400 to invalid HTTP."""
        try:
            self.parser.feed_data(data)
        except HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except HttpParserError:
            self._reject_request(400, "the request is not valid HTTP")

    def _decline_upgrade(self, remaining_data: bytes | memoryview) -> None:
        """Parse the request again without its Upgrade header, which makes httptools skip a body."""
        method, version = self.parser.get_method(), self.parser.get_http_version()
        if method == b"CONNECT":
            self._reject_request(400, "this is not a proxy")
            return
        request_line = b"%b %b HTTP/%b" % (method, self.url, version.encode())
        headers = (b"%b: %b" % header for header in self.headers if header[0] != b"upgrade")
        self.parser = HttpRequestParser(self)
        self._parse_data(b"\r\n".join([request_line, *headers, b"", remaining_data]))

    def on_headers_complete(self) -> None:
        """Start the request with a `_CoalescingTransport`, unless it asks for an upgrade."""
        if self.parser.should_upgrade():
            return
        HttpToolsProtocol.on_headers_complete(self)
        self.headers = []  # Otherwise trailers would be added to the request's headers.
        is_unbuffered = self.expect_100_continue or self.scope["method"] == "HEAD"
        self.cycle.transport = cast(
            Transport, _CoalescingTransport(self.transport, self._close_connection, is_unbuffered)
        )

    def on_message_complete(self) -> None:
        """Skip an upgrade request, which `_decline_upgrade` parses again."""
        if not self.parser.should_upgrade():  # Otherwise `_decline_upgrade` parses it again.
            HttpToolsProtocol.on_message_complete(self)

    def _close_connection(self) -> None:
        """Half-close if the client is still sending: a TCP reset would discard the response."""
        request = self.cycle
        if request.response_complete and request.more_body and not self.transport.is_closing():
            self._is_discarding_input = True
            self.transport.write_eof()
        else:
            self.transport.close()

    def _reject_request(self, status: int, message: str, headers: str = "") -> None:
        """Close, first sending `status` unless it could be read as a running request's response."""
        request = self.cycle
        is_in_progress = request and not request.response_complete
        is_accepted = is_in_progress and (
            self.pipeline or request.response_started or not request.more_body
        )
        if not (is_accepted or self.transport.is_closing()):
            self.transport.write(
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{headers}"
                f"Content-Type: text/plain\r\nContent-Length: {len(message)}\r\n"
                f"Connection: close\r\n\r\n{message}".encode()
            )
        self.transport.close()
