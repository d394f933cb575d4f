"""Measure a payroll's duration from submission, and its effect on concurrent transfers."""

import json
import secrets
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import click

from benchmarks import options
from benchmarks.ledger import Ledger, Server, make_credit, make_debit, start_funded_ledger
from benchmarks.measurement import AMOUNT, InvalidRunError, compute_percentile_ms
from benchmarks.postgres import Database
from counterfoil.commands.principals.users import AddCustomer

_SIZES = (14_000, 100_000)
_POLL_S = 0.05
"""A shorter interval would exceed the employer's rate limit."""
_PAUSE_S = 0.02


def send_background_transfers(ledger: Ledger, running: list[bool]) -> Counter[int]:
    """Send a transfer every 20 ms while `running` is not empty. Return `latencies_us` counts."""
    sender, receiver, *_ = ledger.wallets
    body = {"senderWalletId": sender, "receiverWalletId": receiver}
    body |= {"amount": AMOUNT, "currency": ledger.currency}
    latencies_us = []
    while running:
        started = time.perf_counter()
        ledger.server.call("POST", "/transactions/transfer", body)
        latencies_us.append(int((time.perf_counter() - started) * 1e6))
        time.sleep(_PAUSE_S)
    return Counter(latencies_us)


def _create_employer(ledger: Ledger) -> tuple[Server, str]:
    server, email, password = ledger.server, "employer@example.com", secrets.token_urlsafe()
    arguments = ("users", "create", "--email", email, "--role", "CORPORATE", "--password-stdin")
    server.cli.run(*arguments, stdin=password)
    token = server.call("POST", "/auth/login", {"email": email, "password": password})["token"]
    employer = replace(server, key=token)
    wallet = employer.call("POST", "/accounts/wallets", {"currency": ledger.currency})["id"]
    body = {"name": "assets:payroll", "currency": ledger.currency, "type": "ASSET"}
    bank = server.call("POST", "/ledger/wallets", body)["id"]
    ledger.post_batch([[make_debit(bank, "1e9"), make_credit(wallet, "1e9")]])
    return employer, wallet


def _create_employees(ledger: Ledger, count: int) -> list[str]:
    """Create `count` employees with an in-process writer, untimed. Return their emails."""
    emails = [f"{n}@example.com" for n in range(count)]
    ledger.server.cli.execute([AddCustomer(email, email, "EMPLOYEE") for email in emails])
    return emails


def _measure_payroll(
    ledger: Ledger, employer: Server, wallet: str, emails: list[str]
) -> dict[str, float]:
    items = [{"employeeEmail": email, "amount": "1500.00"} for email in emails]
    body = {"employerWalletId": wallet, "currency": ledger.currency, "items": items}
    body["onDuplicate"] = "pay"
    ledger.catch_up()
    running = [True]
    with ThreadPoolExecutor(1) as pool:
        concurrent_transfers, started = (
            pool.submit(send_background_transfers, ledger, running),
            time.monotonic(),
        )
        try:
            job = employer.call("POST", "/payroll/disburse", body)
            while not job["endedAt"]:
                time.sleep(_POLL_S)
                job = employer.call("GET", f"/payroll/jobs/{job['id']}")
        finally:
            running.clear()
        elapsed_s = time.monotonic() - started
    if job["completedItems"] != len(emails):
        raise InvalidRunError(f"expected {len(emails)} completed items: {job}")
    return {
        "seconds": elapsed_s,
        "others_p99_ms": compute_percentile_ms(concurrent_transfers.result(), 99),
    }


@click.command(help=__doc__)
@options.pgledger_url
@click.option("--employees", type=options.POSITIVE, multiple=True, default=_SIZES)
def main(postgres: Database, employees: tuple[int, ...]) -> None:
    result, offset = {}, 0
    with start_funded_ledger(postgres, fee=True, workers=None) as ledger:
        employer, wallet = _create_employer(ledger)
        emails = _create_employees(ledger, sum(employees))
        for size in employees:
            payee_emails, offset = emails[offset : offset + size], offset + size
            for run in ("opening wallets", "again"):
                result[f"{size}, {run}"] = _measure_payroll(ledger, employer, wallet, payee_emails)
    click.echo(json.dumps(result, indent=2))


if __name__ == "__main__":
    main()
