"""Sends email through the configured transport."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from uuid import uuid4

from counterfoil.domain.errors import UnavailableError
from counterfoil.domain.ledger import LEDGER_ID, Ledger
from counterfoil.domain.model import Id
from counterfoil.infra.background.effects import Effects
from counterfoil.infra.mail import addresses
from counterfoil.infra.mail.folder import DirectoryTransport
from counterfoil.infra.mail.letters import Letter, compose_message
from counterfoil.infra.mail.refusal import MessageRejectedError
from counterfoil.infra.mail.smtp import SmtpTransport
from counterfoil.infra.settings import Settings
from counterfoil.infra.store.snapshots import SnapshotRepository

Send = Callable[[str, Letter, Id], Awaitable[None]]
"""Takes an address, a letter, and an id from which the Message-ID is made."""


def _get_mail_directory(settings: Settings) -> Path:
    return settings.data_path / "mail"


def has_mail_transport(settings: Settings) -> bool:
    """Return True if an SMTP server is set, or the demo's mail directory exists."""
    return (
        bool(settings.smtp_url or settings.smtp_fallback_url)
        or _get_mail_directory(settings).is_dir()
    )


class Mailer:
    def __init__(self, settings: Settings, snapshots: SnapshotRepository, effects: Effects) -> None:
        urls = settings.smtp_url, settings.smtp_fallback_url
        self._servers = [addresses.parse_smtp_url(url) for url in urls if url]
        self._sender = addresses.parse_sender(
            settings.mail_from or "Counterfoil <demo@example.com>"
        )
        self._snapshots = snapshots
        self._effects = effects
        self._enabled = True if self._servers else None
        self._mail_directory = _get_mail_directory(settings)

    def prepare(self) -> str:
        """Create the mail directory if no server is set. Return a description of the transport."""
        if self._servers:
            return f"goes through {' or else '.join(map(str, self._servers))}"
        self._mail_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        return f"is not sent, but kept in {self._mail_directory}"

    async def enabled(self) -> bool:
        """Return True if an SMTP server is set, or the ledger is a demo."""
        if self._enabled is None and (ledger := await self._snapshots.find(Ledger, LEDGER_ID)):
            self._enabled = ledger.demo
        return bool(self._enabled)

    async def send(self, address: str, letter: Letter) -> None:
        """Send `letter` now, with no outbox. Raise `MessageRejectedError` or `UnavailableError`."""
        async with self.session() as send:
            await send(address, letter, str(uuid4()))

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Send]:
        """Yield a function that sends messages over one reused connection."""
        if not await self.enabled():
            raise UnavailableError("this ledger has no mail server")
        if await self._effects.is_paused():
            raise UnavailableError("mail is paused after a restore")
        transport = (
            SmtpTransport(self._servers, self._sender.domain)
            if self._servers
            else DirectoryTransport(self._mail_directory)
        )
        try:
            yield partial(self._send_message, transport)
        finally:
            await transport.close()

    async def _send_message(
        self,
        transport: SmtpTransport | DirectoryTransport,
        address: str,
        letter: Letter,
        message_id: Id,
    ) -> None:
        try:
            recipient = addresses.parse_mailbox(address)
        except ValueError:
            raise MessageRejectedError("the recipient address is invalid", for_good=True) from None
        await transport.deliver(compose_message(letter, self._sender, recipient, message_id))
