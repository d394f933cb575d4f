"""The blocking API. Each method has the signature and the docstring of its `AsyncLedger` twin."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from functools import wraps
from typing import Concatenate, Self

from counterfoil.library.async_ledger import AsyncLedger
from counterfoil.library.event_loop import EventLoopThread
from counterfoil.library.methods.base import PAGE_SIZE


def _wrap_method[**P, T](
    method: Callable[Concatenate[AsyncLedger, P], Awaitable[T]],
) -> Callable[Concatenate[Ledger, P], T]:
    """Return a blocking version of `method` that runs it on the ledger's event loop thread."""

    @wraps(method)
    def call(self: Ledger, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._thread.call(lambda: method(self._thread.value, *args, **kwargs))

    return call


def _wrap_iterator[**P, T](
    method: Callable[Concatenate[AsyncLedger, P], AsyncIterator[T]],
) -> Callable[Concatenate[Ledger, P], Iterator[T]]:
    """Return a blocking version of the async iterator `method`, which reads page by page."""

    @wraps(method)
    def iterate(self: Ledger, /, *args: P.args, **kwargs: P.kwargs) -> Iterator[T]:
        iterator = method(self._thread.value, *args, **kwargs)
        while page := self._thread.call(lambda: _read_page(iterator)):
            yield from page

    return iterate


async def _read_page[T](iterator: AsyncIterator[T]) -> list[T]:
    page = []
    async for item in iterator:
        page.append(item)
        if len(page) == PAGE_SIZE:
            break
    return page


class Ledger:
    """A ledger in this process, from `open_ledger`. Threads may share it, and so share commits."""

    def __init__(self, context: AbstractAsyncContextManager[AsyncLedger]) -> None:
        self._thread = EventLoopThread(context)

    def close(self) -> None:
        """Finish the calls in progress, then stop everything that `open_ledger` started."""
        self._thread.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    register_asset = _wrap_method(AsyncLedger.register_asset)
    get_asset = _wrap_method(AsyncLedger.get_asset)
    list_assets = _wrap_iterator(AsyncLedger.list_assets)
    set_fee = _wrap_method(AsyncLedger.set_fee)
    store_chart = _wrap_method(AsyncLedger.store_chart)
    get_chart = _wrap_method(AsyncLedger.get_chart)
    store_template = _wrap_method(AsyncLedger.store_template)
    get_template = _wrap_method(AsyncLedger.get_template)
    list_templates = _wrap_iterator(AsyncLedger.list_templates)
    open_wallet = _wrap_method(AsyncLedger.open_wallet)
    get_wallet = _wrap_method(AsyncLedger.get_wallet)
    find_wallet = _wrap_method(AsyncLedger.find_wallet)
    list_wallets = _wrap_iterator(AsyncLedger.list_wallets)
    update_wallet = _wrap_method(AsyncLedger.update_wallet)
    close_wallet = _wrap_method(AsyncLedger.close_wallet)
    freeze_wallet = _wrap_method(AsyncLedger.freeze_wallet)
    unfreeze_wallet = _wrap_method(AsyncLedger.unfreeze_wallet)
    set_overdraft_limit = _wrap_method(AsyncLedger.set_overdraft_limit)
    get_balance = _wrap_method(AsyncLedger.get_balance)
    sum_balances = _wrap_method(AsyncLedger.sum_balances)
    transfer = _wrap_method(AsyncLedger.transfer)
    preview_transfer = _wrap_method(AsyncLedger.preview_transfer)
    post_transaction = _wrap_method(AsyncLedger.post_transaction)
    post_transactions = _wrap_method(AsyncLedger.post_transactions)
    find_transaction = _wrap_method(AsyncLedger.find_transaction)
    get_transaction = _wrap_method(AsyncLedger.get_transaction)
    list_transactions = _wrap_iterator(AsyncLedger.list_transactions)
    reverse_transaction = _wrap_method(AsyncLedger.reverse_transaction)
    place_hold = _wrap_method(AsyncLedger.place_hold)
    increase_hold = _wrap_method(AsyncLedger.increase_hold)
    capture_hold = _wrap_method(AsyncLedger.capture_hold)
    void_hold = _wrap_method(AsyncLedger.void_hold)
    get_hold = _wrap_method(AsyncLedger.get_hold)
    list_holds = _wrap_iterator(AsyncLedger.list_holds)
    close_period = _wrap_method(AsyncLedger.close_period)
    get_closed_through = _wrap_method(AsyncLedger.get_closed_through)
    get_trial_balance = _wrap_method(AsyncLedger.get_trial_balance)
    get_statement = _wrap_method(AsyncLedger.get_statement)
    list_events = _wrap_iterator(AsyncLedger.list_events)
    get_checkpoint = _wrap_method(AsyncLedger.get_checkpoint)
    get_verifier_key = _wrap_method(AsyncLedger.get_verifier_key)
    get_receipt = _wrap_method(AsyncLedger.get_receipt)
    verify = _wrap_method(AsyncLedger.verify)
    execute = _wrap_method(AsyncLedger.execute)
    get_aggregate = _wrap_method(AsyncLedger.get_aggregate)
