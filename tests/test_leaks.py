"""Checks that the secret scan, which runs as each test's ledger stops, can fail."""

from counterfoil.domain.wallet import WalletType
from tests.support import leaks
from tests.support.direct import InProcessLedger, build_journal_command


def test_scan_detects_emails_and_secrets_in_records_and_logs(demo, new_database):
    user = demo.new_user()
    authenticator, codes = user.enable_totp()
    secrets = {user.token, user.refresh_token, demo.service.token, authenticator.secret, codes[0]}
    secrets.add("correct horse battery")

    with InProcessLedger(new_database()) as ledger:
        ledger.execute(ledger.opening())
        assert leaks.scan_records(ledger.settings.database_url) == set()
        entry = build_journal_command(
            (ledger.wallet(type=WalletType.ASSET), "-1.00"), (ledger.wallet(), "1.00")
        )
        entry.metadata = dict(zip("abcdefg", [*secrets, user.user["email"]], strict=True))
        ledger.execute(entry)

        assert leaks.scan_records(ledger.settings.database_url) >= {*secrets, "@example.com"}
    for secret in secrets:
        assert secret in leaks.scan_log(f'{{"message":"could not use {secret} just now"}}')
