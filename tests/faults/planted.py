"""Two deliberate bugs that the harness must detect. As a module, runs the CLI with the first."""

import asyncio
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

import psycopg

from counterfoil.cli.main import main
from counterfoil.infra.store.appender import Appender

_FLAG_FILE = Path("answer-early")  # A file in the server's directory toggles the bug at run time.
_LOCK_FUNCTIONS_SQL = """
SELECT pg_get_functiondef(oid) FROM pg_proc
WHERE proname IN ('counterfoil_lock_head', 'counterfoil_hold_head', 'counterfoil_append')
"""


@contextmanager
def enable_early_acknowledgement(environment):
    """Make the second server acknowledge commands before their commit completes."""
    flag_path = environment.ledgers[-1].folder / _FLAG_FILE
    flag_path.touch()
    try:
        yield
    finally:
        flag_path.unlink()


@contextmanager
def disable_append_lock(environment):
    """Give each writer its own advisory lock key, which removes mutual exclusion."""
    ledger, lock_call = environment.ledgers[0], "_lock("
    original_definitions = [definition for (definition,) in ledger.sql(_LOCK_FUNCTIONS_SQL)]
    assert all(lock_call in definition for definition in original_definitions)
    ledger.sql(
        ";".join(original_definitions).replace(
            lock_call, lock_call + "pg_backend_pid()::bigint * 1000000 + "
        )
    )
    try:
        yield
    finally:
        ledger.sql(";".join(original_definitions))


BUGS = {"early-answer": enable_early_acknowledgement, "no-lock": disable_append_lock}


def _patch_early_acknowledgement():
    commit, lock, load = Appender.commit, Appender.lock, Appender.load
    pending_commits = {}

    def serialize_after_commit(method):
        async def call(self, *arguments):
            if pending_commit := pending_commits.pop(self, None):
                await pending_commit
            return await method(self, *arguments)

        return call

    async def commit_ignoring_errors(self, *arguments):
        try:
            await commit(self, *arguments)
        except psycopg.Error:
            await self.close()

    async def commit_in_background(self, *arguments):
        if not _FLAG_FILE.exists():  # noqa: ASYNC240
            return await commit(self, *arguments)
        pending_commits[self] = asyncio.create_task(commit_ignoring_errors(self, *arguments))
        return datetime.now(UTC)

    Appender.commit, Appender.lock, Appender.load = map(
        serialize_after_commit, (commit_in_background, lock, load)
    )


if __name__ == "__main__":
    _patch_early_acknowledgement()
    main()
