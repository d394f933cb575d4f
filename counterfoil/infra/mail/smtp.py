"""Delivers messages to the first SMTP server that accepts them."""

import contextlib
import logging
import ssl
from collections.abc import Sequence
from email.message import EmailMessage
from functools import cache

import aiosmtplib

from counterfoil.domain.errors import UnavailableError
from counterfoil.infra.mail.addresses import SmtpServer
from counterfoil.infra.mail.replies import classify_error, describe_error
from counterfoil.infra.telemetry.tracing import trace_external_call

CONNECT_TIMEOUT_S = 10
TIMEOUT_S = 60

log = logging.getLogger(__name__)
_tls = cache(ssl.create_default_context)


class SmtpTransport:
    """Reuses connections until `close`, and skips any server that has failed."""

    def __init__(self, servers: Sequence[SmtpServer], local_hostname: str) -> None:
        self._servers = servers
        self._local_hostname = local_hostname
        self._clients: dict[SmtpServer, aiosmtplib.SMTP] = {}
        self._server_errors: dict[SmtpServer, str] = {}

    async def deliver(self, message: EmailMessage) -> None:
        """Try each server in order. Raise `MessageRejectedError` or `UnavailableError`."""
        last_rejection = None
        for server in self._servers:
            if server in self._server_errors:
                continue
            try:
                with trace_external_call("mail"):
                    return await self._send_message(server, message)
            except (aiosmtplib.SMTPException, OSError) as error:
                if rejection := classify_error(error, message):
                    if rejection.for_good:
                        raise rejection from None
                    last_rejection = rejection
                else:
                    self._server_errors[server] = error_message = (
                        f"{server}: {describe_error(error)}"
                    )
                    log.warning("a mail server has failed: %s", error_message)
        raise last_rejection or UnavailableError(
            f"every mail server failed. {'; '.join(self._server_errors.values())}"
        )

    async def _send_message(self, server: SmtpServer, message: EmailMessage) -> None:
        """Send on the cached connection to `server`, or on a new one if it is absent or fails."""
        if client := self._clients.get(server):
            try:
                await client.send_message(message)
                return
            except (aiosmtplib.SMTPException, OSError) as error:
                if classify_error(error, message):
                    raise
                client.close()  # Many servers limit the messages per connection.
        client = self._clients[server] = aiosmtplib.SMTP(
            hostname=server.host,
            port=server.port,
            username=server.user,
            password=server.password,
            local_hostname=self._local_hostname,
            use_tls=server.scheme == "smtps",
            start_tls=server.scheme == "smtp",
            tls_context=_tls(),
            timeout=CONNECT_TIMEOUT_S,
        )
        await client.connect()
        client.timeout = TIMEOUT_S
        await client.send_message(message)

    async def close(self) -> None:
        for client in self._clients.values():
            with contextlib.closing(client), contextlib.suppress(aiosmtplib.SMTPException, OSError):
                await client.quit(timeout=1)
