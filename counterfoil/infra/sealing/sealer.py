"""The checkpoint worker. Every server runs one, and an advisory lock elects the leader."""

import logging
import time
from threading import Event

import psycopg

from counterfoil.audit.note import VerificationError
from counterfoil.audit.record import LogIntegrityError
from counterfoil.infra.background import leader_election
from counterfoil.infra.sealing.seals import CheckpointSigner, SigningKeyMissingError
from counterfoil.infra.sealing.tree import CHECKPOINT_REQUEST_CHANNEL
from counterfoil.infra.store.log import LogTail
from counterfoil.infra.store.postgres import DATABASE_ERRORS, Row
from counterfoil.infra.telemetry import metrics

INTERVAL_S = 1
_MIN_INTERVAL_S = 0.02
"""The delay between checkpoints, so that receipt requests cannot starve the projectors."""
RETRY_S = 5

_TRY_LEADER_LOCK = (
    "SELECT WHERE pg_try_advisory_lock('counterfoil_checkpoint'::regclass::oid::bigint)"
)

log = logging.getLogger(__name__)


class CheckpointWorker:
    def __init__(self, seals: CheckpointSigner, tail: LogTail) -> None:
        self._seals = seals
        self._tail = tail
        self._stopping = Event()

    def run(self, conninfo: str) -> None:
        """Until `stop`, wait for the leadership and sign each new head, retrying after errors."""
        last_error_message = None
        while not self._stopping.is_set():
            try:
                with psycopg.connect(conninfo, autocommit=True) as connection:
                    connection.execute(leader_election.build_idle_timeout_statement())
                    if self._wait_for_leadership(connection):
                        log.info("this server is now the sealer")
                        self._run_as_leader(connection)
            except SigningKeyMissingError as error:
                if last_error_message != (last_error_message := str(error)):
                    log.warning("not eligible as sealer: %s", error)
                self._stopping.wait(INTERVAL_S)
            except DATABASE_ERRORS as error:
                log.warning("the sealer cannot reach the database: %s", error)
                self._stopping.wait(INTERVAL_S)
            except LogIntegrityError as error:
                self._report_violation(error)

    def stop(self) -> None:
        self._stopping.set()

    def _wait_for_leadership(self, connection: psycopg.Connection[Row]) -> bool:
        """Block until this worker is the leader. Return False if it is stopped first."""
        while not self._stopping.is_set():
            ledger = self._seals.replay_ledger()
            if self._seals.safe.find_signing_key(ledger) is None:
                raise SigningKeyMissingError(self._seals.describe_missing_key(ledger))
            if connection.execute(_TRY_LEADER_LOCK).rowcount:
                return True
            self._stopping.wait(INTERVAL_S)
        return False

    def _run_as_leader(self, connection: psycopg.Connection[Row]) -> None:
        """Sign each new head until stopped.

        Keep the leadership after an integrity error: otherwise a host with an older saved
        checkpoint would sign instead.
        """
        head, note = None, None
        while not self._stopping.is_set():
            connection.execute(
                f"LISTEN {CHECKPOINT_REQUEST_CHANNEL}"
            )  # Repeated, as a session keepalive.
            try:
                current_head = self._tail.fetch_head()
                if current_head != head or self._seals.fetch_latest_checkpoint() != note:
                    head, note = current_head, self._seals.seal()
                    time.sleep(_MIN_INTERVAL_S)
            except (LogIntegrityError, VerificationError) as error:
                self._report_violation(error)
            list(connection.notifies(timeout=INTERVAL_S, stop_after=1))

    def _report_violation(self, error: Exception) -> None:
        """Log `error`, count it in `VIOLATIONS`, and wait `RETRY_S`."""
        log.critical("refusing to sign: %s", error)
        metrics.VIOLATIONS.add("sealer")
        self._stopping.wait(RETRY_S)
