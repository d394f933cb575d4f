"""Background clients that write and read concurrently with a test."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from decimal import Decimal
from types import SimpleNamespace

from tests.support.harness import get_response_data, wait_until


@contextmanager
def run_deposit_load(service, clients=3):
    """Deposit 1.00 repeatedly into a new wallet. On exit, raise any failure or stale read."""
    bank, running = service.wallet(type="ASSET"), True
    load = SimpleNamespace(wallet=service.wallet(), positions=[])

    def run_client():
        while running:
            position = get_response_data(service.journal((bank, "-1.00"), (load.wallet, "1.00")))[
                "position"
            ]
            load.positions.append(position)
            acknowledged_count = len(load.positions)
            assert Decimal(service.balance(load.wallet)) >= acknowledged_count
            history = service.get("/transactions/history", params={"walletId": load.wallet})
            assert get_response_data(history)[0]["position"] >= position
            get_response_data(service.get("/admin/stats"))

    with ThreadPoolExecutor(clients) as pool:
        futures = [pool.submit(run_client) for _ in range(clients)]
        try:
            wait_until(lambda: load.positions or any(future.done() for future in futures))
            yield load
        finally:
            running = False
    for future in futures:
        future.result()
