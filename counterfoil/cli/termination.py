"""Turns termination signals into an exception, so that every `with` block and `finally` runs."""

import asyncio
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType
from typing import NoReturn

_TERMINATION_SIGNALS = (signal.SIGTERM, signal.SIGHUP)


def _exit_for_signal(signal_number: int) -> NoReturn:
    raise SystemExit(128 + signal_number)


def _unwind(signal_number: int) -> None:
    """Raise `SystemExit` for `signal_number`, from a callback if an event loop is running."""
    try:
        loop = asyncio.get_running_loop()
    except RuntimeError:
        loop = None
    if loop is None:
        _exit_for_signal(signal_number)
    # Raised between callbacks, so that the runner cancels each task at an `await`.
    loop.call_soon_threadsafe(_exit_for_signal, signal_number)


@contextmanager
def _install_handler(
    handler: Callable[[int, FrameType | None], None], *signal_numbers: int
) -> Iterator[None]:
    """Install `handler` for the block, for each of `signal_numbers` that is not ignored."""
    with ExitStack() as stack:
        for signal_number in signal_numbers:
            if signal.getsignal(signal_number) is not signal.SIG_IGN:  # As under nohup.
                stack.callback(signal.signal, signal_number, signal.signal(signal_number, handler))
        yield


@contextmanager
def unwind_on_termination() -> Iterator[None]:
    """Raise `SystemExit` on the first SIGTERM or SIGHUP. Later ones cannot interrupt cleanup."""
    is_unwinding = False

    def handle_signal(signal_number: int, _: FrameType | None) -> None:
        nonlocal is_unwinding
        if not is_unwinding:
            is_unwinding = True
            _unwind(signal_number)

    with _install_handler(handle_signal, *_TERMINATION_SIGNALS):
        yield


class TerminationRequestedError(Exception):
    """Raised at a safe point in `defer_termination`."""


@contextmanager
def defer_termination() -> Iterator[Callable[[], None]]:
    """Yield a function to call at safe points, which raises once a signal has been received.

    SIGINT counts too. A second signal unwinds at once.
    """
    received_signals: list[int] = []

    def handle_signal(signal_number: int, _: FrameType | None) -> None:
        received_signals.append(signal_number)
        if len(received_signals) == 2:
            _unwind(signal_number)

    def check_termination() -> None:
        if received_signals:
            raise TerminationRequestedError

    with _install_handler(handle_signal, signal.SIGINT, *_TERMINATION_SIGNALS):
        try:
            yield check_termination
        except TerminationRequestedError:
            _exit_for_signal(received_signals[0])
