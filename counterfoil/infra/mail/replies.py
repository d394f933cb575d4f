"""Classifies SMTP errors by command, reply code (RFC 5321) and enhanced status code (RFC 3463).

A 5xx reply alone does not identify the recipient as the cause: providers also use it for the
sender's quota, verification and suspension.
"""

import re
from email.message import EmailMessage

import aiosmtplib

from counterfoil.infra.mail.refusal import MessageRejectedError

_SERVER_REPLY_CODES = {421, 454, 530, 535}
"""Shutting down, throttled, authentication required, and authentication failed."""
_QUOTA_STATUS = "5.4.5"
_INVALID_RECIPIENT_STATUSES = {"5.1.1", "5.1.2", "5.1.3", "5.1.6", "5.1.10"}
"""Unknown mailbox, unknown domain, bad syntax, mailbox moved, and null MX."""
_MAILBOX_STATUSES = {"4.1.1", "4.1.2", "4.2.1", "4.2.2", "5.2.1", "5.2.2"}
"""Mailbox or domain not found for now, mailbox disabled, and mailbox full."""

_ENHANCED_STATUS = re.compile(r"[45]\.\d{1,3}\.\d{1,3}\b")
_UNKNOWN_RECIPIENT_TEXT = re.compile(
    r"(no such|unknown) (user|mailbox|recipient)|user unknown|unrouteable address", re.IGNORECASE
)
"""For servers that send no enhanced status code."""


def classify_error(error: Exception, message: EmailMessage) -> MessageRejectedError | None:
    """Return the rejection of `message`, or None if `error` affects all mail on that server."""
    error = _unwrap_error(error)
    if isinstance(error, aiosmtplib.SMTPNotSupported) and not message["To"].isascii():
        return MessageRejectedError("the mail server takes only ASCII addresses", for_good=True)
    if not isinstance(error, aiosmtplib.SMTPRecipientRefused | aiosmtplib.SMTPDataError):
        return None
    status = _get_enhanced_status(error)
    if error.code in _SERVER_REPLY_CODES or status == _QUOTA_STATUS:
        return None
    # Some servers report a rejection of the sender only in their reply to RCPT.
    if isinstance(error, aiosmtplib.SMTPDataError) or "sender" in error.message.lower().split():
        return MessageRejectedError(describe_error(error), for_good=False)
    is_invalid_recipient = (
        status in _INVALID_RECIPIENT_STATUSES
        if status
        else bool(_UNKNOWN_RECIPIENT_TEXT.search(error.message))
    )
    return MessageRejectedError(
        describe_error(error),
        for_good=error.code >= 500 and is_invalid_recipient,
        is_mailbox_fault=status in _MAILBOX_STATUSES,
    )


def describe_error(error: Exception) -> str:
    """Return the error's type and codes, without reply text: it may hold an address or login."""
    error = _unwrap_error(error)
    if isinstance(error, aiosmtplib.SMTPResponseException):
        return f"{type(error).__name__} {error.code} {_get_enhanced_status(error)}".rstrip()
    return f"{type(error).__name__} {error}"


def _unwrap_error(error: Exception) -> Exception:
    """Return the first recipient's error of an `SMTPRecipientsRefused`, or else `error`."""
    return error.recipients[0] if isinstance(error, aiosmtplib.SMTPRecipientsRefused) else error


def _get_enhanced_status(error: aiosmtplib.SMTPResponseException) -> str:
    """Return the reply's RFC 3463 status code, such as `5.1.1`, or an empty string."""
    match = _ENHANCED_STATUS.match(error.message)
    return match[0] if match else ""
