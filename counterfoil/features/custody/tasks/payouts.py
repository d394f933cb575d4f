"""Decides whether each open payout may be signed, and submits it."""

import asyncio
import logging
from contextlib import suppress

from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain.errors import ConflictError, InvalidInputError
from counterfoil.domain.model import Id
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.features.chains import (
    ChainUnavailableError,
    NonceAdapter,
    Status,
    TransactionOutcome,
    UnsignedTransaction,
    advance_submission,
    has_chains,
)
from counterfoil.features.custody.commands.payouts import (
    AbortPayout,
    DelayPayout,
    ExpirePayoutAttempts,
    RecordPayoutAttempt,
    RequeuePayout,
    SettlePayout,
)
from counterfoil.features.custody.commands.tiers import PlanInternalPayout
from counterfoil.features.custody.domain.payout import (
    Obstacle,
    Payout,
    PayoutStatus,
    Purpose,
    format_gas_alias,
)
from counterfoil.features.custody.infra.vault import FUNDING
from counterfoil.features.custody.tasks.senders import Capacity, SenderStateCache
from counterfoil.features.custody.tasks.service import Custody, list_chain_names
from counterfoil.features.custody.tasks.sweepable import exceeds_sweepable
from counterfoil.features.custody.tasks.tiers import move_excess
from counterfoil.workers.task import Task

MAX_LAPSES = 3
_CONCURRENT_PURPOSES = (Purpose.WITHDRAWAL, Purpose.GAS, Purpose.COLD)
"""A deposit address is given gas for one transaction at a time, so it has only one in flight."""

log = logging.getLogger(__name__)


async def advance_payout(
    custody: Custody, payout_id: Id, senders: SenderStateCache | None = None
) -> bool:
    """Run one submission step for `payout_id`. Return True if the next can run without waiting."""
    payout = await custody.snapshots.find(Payout, payout_id)
    if not payout or payout.ended_at or not await custody.may_send(payout.chain):
        return False
    submission = PayoutSubmission(custody, payout, senders or SenderStateCache(custody))
    try:
        command = await advance_submission(submission, custody.log)
    except ChainUnavailableError as error:
        command = _build_delay(payout, Obstacle.NODE, error)
    except Exception as error:  # Such as a key that cannot be decrypted.
        command = _build_delay(payout, Obstacle.REPAIR, repr(error))
    if command:
        await custody.bus.execute(OPERATOR_ACTOR, command)
    return command is not None and not isinstance(command, DelayPayout)


def _build_delay(payout: Payout, obstacle: Obstacle, cause: object) -> Command | None:
    """Log `cause` and return a `DelayPayout`, or None if `payout` already has this `obstacle`."""
    if payout.obstacle is obstacle:
        return None
    log.warning("%s %s on %s waits: %s", payout.purpose.lower(), payout.id, payout.chain, cause)
    return DelayPayout(payout.id, payout.version, obstacle)


class PayoutSubmission:
    def __init__(self, custody: Custody, payout: Payout, senders: SenderStateCache) -> None:
        self._custody, self._payout, self._senders = custody, payout, senders
        self._chain, self._adapter = (
            custody.chains[payout.chain],
            custody.chains.get_adapter(payout.chain),
        )
        self.signed_at = payout.signed_at
        self.replacement_interval_s = self._chain.bump_seconds

    async def sign_first(self) -> Command | None:
        """Return a command to record an attempt, delay, abort or plan gas; None to wait."""
        custody, payout, payment = self._custody, self._payout, self._payout.payment
        if payout.claimant and payout.may_have_been_paid(
            await custody.effects.fetch_restore_position()
        ):
            return _build_delay(
                payout, Obstacle.OPERATOR, "it may have been paid before the restore"
            )
        sanctions_entry = payout.claimant and await custody.screening.find_listed_address(
            payment.receiver
        )
        if payout.rejected or sanctions_entry:
            return AbortPayout(payout.id, payout.version, PayoutStatus.CANCELLED)
        if payout.lapses >= MAX_LAPSES:
            return AbortPayout(payout.id, payout.version, PayoutStatus.FAILED)
        if payout.status is PayoutStatus.AWAITING_APPROVAL:
            return None
        if await custody.snapshots.find(Payout, format_gas_alias(payout.id)):
            return None
        in_flight = await self._senders.fetch_in_flight(payout)
        if in_flight.reservations and payout.purpose not in _CONCURRENT_PURPOSES:
            return None
        if await exceeds_sweepable(custody, payout):
            return AbortPayout(payout.id, payout.version, PayoutStatus.CANCELLED)
        if not (capacity := await self._senders.fetch_capacity(payout, in_flight)):
            return None
        if payout.cleared_after and capacity.has_unknown_transactions:
            cause = f"{payment.sender} has an unknown pending transaction, which may pay it"
            return _build_delay(payout, Obstacle.OPERATOR, cause)
        if capacity.asset_minor >= payout.amount_minor:
            return await self._sign_attempt(capacity, in_flight.get_payout_ids())
        if payout.purpose in (
            Purpose.SWEEP,
            Purpose.COLD,
        ):  # It was planned from an older balance.
            return AbortPayout(payout.id, payout.version, PayoutStatus.CANCELLED)
        obstacle = Obstacle.TOKENS if payment.contract else Obstacle.GAS
        return _build_delay(payout, obstacle, f"{payment.sender} has too little {payout.asset}")

    async def sign_replacement(self) -> Command | None:
        """Replace only the lowest unmined nonce: the others may just be waiting for that one.

        It executes before them, so their reservations do not limit it.
        """
        state = await self._senders.fetch_state(self._payout)
        if not state or self._payout.attempts[-1].bound > state.latest_nonce:
            return None
        return await self._sign_attempt(Capacity(0, state.coin_minor), frozenset())

    async def broadcast_attempt(self) -> None:
        await self._adapter.broadcast(self._payout.attempts[-1])

    async def fetch_outcome(self) -> TransactionOutcome:
        """Where the sender's nonces show that the payout must wait, no receipt is requested."""
        payout = self._payout
        if state := await self._senders.fetch_state(payout):
            nonce = payout.attempts[-1].bound
            if nonce > state.latest_nonce:
                return TransactionOutcome(Status.UNSEEN)
            if state.final_nonce <= nonce < state.latest_nonce:
                return TransactionOutcome(Status.MINED)
        return await self._adapter.fetch_outcome(payout.payment, payout.attempts)

    def build_settlement(self, outcome: TransactionOutcome) -> Command:
        """Settle the payout, or requeue a failed withdrawal on a chain without nonces."""
        assert outcome.transaction
        payout, is_paid = self._payout, outcome.status is Status.SUCCEEDED
        # Without nonces, a stale balance is undetectable, so the sender may have lacked the tokens.
        is_retryable = payout.claimant and not isinstance(self._adapter, NonceAdapter)
        if not is_paid and is_retryable and payout.lapses + 1 < MAX_LAPSES:
            return RequeuePayout(
                payout.id, payout.version, outcome.transaction, self._chain.coin, outcome.fee_minor
            )
        return SettlePayout(
            payout.id,
            payout.version,
            is_paid,
            outcome.transaction,
            self._chain.coin,
            outcome.fee_minor,
        )

    def build_expiry(self) -> Command:
        """Return the command that expires the payout's attempts, at its loaded version."""
        return ExpirePayoutAttempts(self._payout.id, self._payout.version)

    async def _sign_attempt(self, capacity: Capacity, counted_ids: frozenset[Id]) -> Command | None:
        """Sign if `capacity` covers the fee; else plan a sweep's gas, delay or abort."""
        vault, chain = self._custody.vault, self._chain
        payout, payment = self._payout, self._payout.payment
        try:
            unsigned = await self._prepare_transaction(capacity.nonce)
        except InvalidInputError as error:  # Some unsafe addresses are detected only on the chain.
            log.warning("%s %s cannot be paid: %s", payout.purpose.lower(), payout.id, error)
            return AbortPayout(payout.id, payout.version, PayoutStatus.FAILED)
        if unsigned is None:
            return (
                None
                if payout.attempts
                else _build_delay(payout, Obstacle.NODE, "fees are over max_fee")
            )
        max_fee_minor = unsigned.most_fee_minor
        cost_minor = max_fee_minor + (0 if payment.contract else payout.amount_minor)
        if (shortfall_minor := cost_minor - capacity.coin_minor) <= 0:
            signed = await vault.sign(chain.name, payment.sender, unsigned)
            return RecordPayoutAttempt(
                payout.id, payout.version, signed, max_fee_minor, counted_ids, capacity.final_nonce
            )
        if payout.purpose is not Purpose.SWEEP:
            cause = f"{payment.sender} is {chain.coin.describe(shortfall_minor)} short"
            return _build_delay(payout, Obstacle.GAS, cause)
        funding = await vault.get_or_create_address(chain.name, FUNDING)
        gas_minor = shortfall_minor + cost_minor // 4  # Fees may rise before it is final.
        return PlanInternalPayout(
            Purpose.GAS,
            chain.name,
            chain.coin,
            None,
            funding,
            payment.sender,
            gas_minor,
            payout.id,
        )

    async def _prepare_transaction(self, nonce: int | None) -> UnsignedTransaction | None:
        """Build the next attempt. Return None if the unseen attempts cannot be replaced."""
        payment, attempts = self._payout.payment, self._payout.attempts
        if isinstance(self._adapter, NonceAdapter):
            return await self._adapter.prepare(payment, attempts, nonce)
        return await self._adapter.prepare(payment, attempts)


async def send_payouts(custody: Custody, chain: str) -> None:
    """Advance each open payout on `chain` independently, then plan any move to cold storage."""
    failures: list[Exception] = []
    senders = SenderStateCache(custody)
    for payout in await custody.list_open_payouts(chain):
        try:
            while await advance_payout(custody, payout.id, senders):
                pass
        except ConflictError:
            continue
        except Exception as error:
            failures.append(error)
    with suppress(ConflictError, ChainUnavailableError):
        await move_excess(custody, chain)
    if failures:
        raise failures[0]


async def _send_and_sleep(chain: str, *, custody: Custody) -> None:
    await send_payouts(custody, chain)
    await asyncio.sleep(custody.chains[chain].poll_seconds)


SEND = Task(
    "send payouts",
    list_chain_names,
    _send_and_sleep,
    is_enabled=has_chains,
    requires_server=True,
)
