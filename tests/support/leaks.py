"""Detects secrets and email addresses in a ledger's records and server log."""

import re
from contextlib import suppress

import psycopg

from counterfoil.demo.setup import PASSWORDS

SECRETS = set(PASSWORDS.values())
"""Accumulates every password, token, key and code that a test client sends or receives."""
_is_secret_field = re.compile("(?i).*(password|token|secret)|key|code|recoveryCodes").fullmatch
_SECRET_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"eyJ[\w-]+\.eyJ[\w-]+",
        r"cf_[\w-]{40,}",
        r"whsec_[\w+/=]{20,}",
        r"\$2[aby]\$\d\d\$[\w./]{53}",
        r"otpauth://\S+",
    )
]
_EMAIL = re.compile(r"@[\w-]+(?:\.[\w-]+)*\.[a-zA-Z]{2,}")
_AMOUNTS = re.compile(r'"(?:amount|total|paid|captured|overdraft)":"[^"]*"|"amounts":\[[^]]*')
_RECORDS = "SELECT string_agg(encode(state, 'escape'), '') FROM counterfoil_events"


def collect_secrets(response):
    """An httpx hook: add the secrets in auth, key and webhook bodies to `SECRETS`."""
    if response.is_success and re.search("/auth/|/keys|/webhooks", response.url.path):
        for body in (response.request.read(), response.read()):
            for name, values in re.findall(r'"(\w+)": ?("[^"]*"|\[[^]{]*)', body.decode()):
                if _is_secret_field(name):
                    SECRETS.update(re.findall('"([^",]{6,})"', values))


def scan_records(database_url):
    """Return the secrets and email addresses in the event log at `database_url`."""
    records = ""
    with psycopg.connect(database_url) as connection, suppress(psycopg.errors.UndefinedTable):
        records = connection.execute(_RECORDS).fetchone()[0] or ""
    values = _AMOUNTS.sub("", records).split('"')  # Six digits may be an amount, and not a code.
    return _find_matches(records, _EMAIL, *_SECRET_PATTERNS) | SECRETS.intersection(values)


def scan_log(text):
    """Return the secrets in log `text`. Unquoted digits are ignored: they may be a duration."""
    text = re.sub(r'"(?:timestamp|requestId|userId|durationUs)":[^,}]*', "", text)
    text = "\n".join(set(text.splitlines()))
    search_terms = (f'"{secret}"' if secret.isdigit() else secret for secret in SECRETS)
    return _find_matches(text, *_SECRET_PATTERNS) | {
        secret for secret in search_terms if secret in text
    }


def _find_matches(text, *patterns):
    return {match for pattern in patterns for match in pattern.findall(text)}
