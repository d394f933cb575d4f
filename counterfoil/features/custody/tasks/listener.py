"""Scans each chain for deposits. The checkpoint passes only blocks with every deposit recorded."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

from counterfoil.domain.errors import (
    AlreadyExistsError,
    ConflictError,
    DomainError,
    InvalidInputError,
)
from counterfoil.domain.user import OPERATOR_ACTOR
from counterfoil.features.chains import (
    Address,
    ChainUnavailableError,
    Family,
    IncomingTransfer,
    RangeTooWideError,
    has_chains,
)
from counterfoil.features.custody.commands.deposits import CreditDeposit
from counterfoil.features.custody.commands.targets import get_target_policies
from counterfoil.features.custody.commands.wallets import OpenCustody
from counterfoil.features.custody.domain.deposit import Deposit, QuarantineReason, derive_deposit_id
from counterfoil.features.custody.infra.explorer_queue import ExplorerQueue
from counterfoil.features.custody.infra.listeners import Checkpoint, PendingDeposit
from counterfoil.features.custody.infra.vault import FUNDING, HOT
from counterfoil.features.custody.tasks.service import Custody, list_chain_names
from counterfoil.infra.store.postgres import DATABASE_ERRORS
from counterfoil.workers.task import Task

FIRST_SPAN, MAX_SPAN = 100, 2_000
"""The number of blocks in one range request."""
MAX_QUEUED_DEPOSITS = 10_000
"""No more blocks are read while this many deposits wait for the explorer."""
_CREDIT_BATCH_SIZE = 1_000

log = logging.getLogger(__name__)


class BlockId(NamedTuple):
    number: int
    hash: str


class ChainListener:
    def __init__(self, custody: Custody, name: str) -> None:
        self._custody = custody
        self._chain_name = name
        self._chain = custody.chains[name]
        self._adapter = custody.chains.get_adapter(name)
        self._units = {token.contract: self._chain.get_unit(token) for token in self._chain.tokens}
        self._are_tokens_checked = False
        self._span = FIRST_SPAN
        self._explorer = ExplorerQueue(self._chain)
        self._boundaries: list[BlockId] = []
        """The stored checkpoint, then later blocks that it may move to. The last is the cursor."""
        self._unfinalized: list[IncomingTransfer] = []
        self._unfinalized_range: tuple[int, BlockId] | None = None

    async def filter_watched(self, addresses: set[Address]) -> set[Address]:
        """Return those of `addresses` that are deposit addresses of this ledger."""
        owners = await self._custody.vault.fetch_owners(self._chain_name, addresses)
        return {address for address, owner in owners.items() if owner not in (HOT, FUNDING)}

    async def begin(self) -> None:
        """Initialize the checkpoint at the current final block, unless one is stored."""
        if (await self._custody.listeners.fetch_checkpoint(self._chain_name)).block is None:
            await self._check_tokens()
            final = max((await self._adapter.fetch_heads()).final, 0)
            block_hash = await self._adapter.fetch_block_hash(final)
            await self._custody.listeners.begin(self._chain_name, final, block_hash)

    async def credit_next_blocks(self) -> bool:
        """Credit one range of blocks, and return whether another is ready."""
        name, adapter, listeners = self._chain_name, self._adapter, self._custody.listeners
        await self.begin()
        checkpoint = await listeners.fetch_checkpoint(name)
        assert checkpoint.block is not None
        assert checkpoint.block_hash is not None
        if checkpoint.halted:
            self.reset_progress()
            return False
        stored = BlockId(checkpoint.block, checkpoint.block_hash)
        if self._boundaries[:1] != [stored]:  # A first step, or another process has moved it.
            self.reset_progress()
            self._boundaries = [stored]
        cursor = self._boundaries[-1]
        await self._check_tokens()
        heads = await adapter.fetch_heads()
        is_full = len(self._explorer.list_arrivals()) >= MAX_QUEUED_DEPOSITS
        last = cursor.number if is_full else min(heads.final, cursor.number + self._span)
        # Taken before the old hash is checked, so that no reorganisation fits between the two.
        last_hash = await adapter.fetch_block_hash(last) if last > cursor.number else None
        if await adapter.fetch_block_hash(cursor.number) != cursor.hash:
            halt_reason = f"block {cursor.number}, which was taken as final, has been replaced"
            log.critical("%s is halted until `counterfoil chains resume`: %s", name, halt_reason)
            await listeners.halt(name, checkpoint, halt_reason)
            self.reset_progress()
            return False
        await self._credit_deposits(self._explorer.list_completed())
        self._explorer.start_due_checks()
        if last_hash:
            transfers = await self._fetch_range(cursor.number + 1, last)
            if transfers is None or await adapter.fetch_block_hash(last) != last_hash:
                return True
            queued_count = (await self._credit_deposits(transfers))[1]
            self._explorer.start_due_checks()
            if not queued_count and len(self._boundaries) > 1:
                self._boundaries.pop()
            self._boundaries.append(BlockId(last, last_hash))
        await self._advance_checkpoint(checkpoint)
        if last < heads.final:
            await listeners.record_poll(name, heads.latest, error=self._explorer.error)
            return not is_full
        unfinalized = await self._fetch_unfinalized(max(last, cursor.number) + 1, heads.latest)
        pending = await self._build_pending_deposits(
            [*self._explorer.list_arrivals(), *unfinalized]
        )
        await listeners.record_poll(name, heads.latest, pending, self._explorer.error)
        return False

    def reset_progress(self) -> None:
        """Cancel the explorer's checks. The next step starts from the stored checkpoint."""
        self._explorer.clear_checks()
        self._boundaries = []

    async def fetch_unprocessed(self, *, final: bool = True) -> list[IncomingTransfer]:
        """Return the deposits after the checkpoint; if `final`, only those in final blocks."""
        checkpoint = await self._custody.listeners.fetch_checkpoint(self._chain_name)
        heads = await self._adapter.fetch_heads()
        last_block = heads.final if final else heads.latest
        if checkpoint.block is None:
            return []
        # After a change of `confirmations`, balances at the final block may predate a credit.
        if final and await self._fetch_transfers(last_block + 1, checkpoint.block):
            raise ChainUnavailableError(
                f"{self._chain_name}: deposits are credited up to block {checkpoint.block},"
                f" but the final block is {last_block}: retry once it has caught up"
            )
        return await self._fetch_transfers(checkpoint.block + 1, last_block)

    async def rescan(self, first_block: int, last_block: int | None = None) -> tuple[int, int]:
        """Credit the deposits in a range of final blocks. Return the total and new counts."""
        if halt_reason := await self._custody.listeners.fetch_halt_reason(self._chain_name):
            raise ConflictError(f"{self._chain_name} is halted: {halt_reason}")
        await self._check_tokens()
        final_block = (await self._adapter.fetch_heads()).final
        last_block = final_block if last_block is None else last_block
        if not first_block <= last_block <= final_block:
            raise InvalidInputError(
                f"the blocks must be in order, and the last final one is {final_block}"
            )
        transfers = await self._fetch_transfers(first_block, last_block)
        new_count, queued_count = await self._credit_deposits(transfers)
        if queued_count:
            await self._explorer.run_checks_once()
            new_count += (await self._credit_deposits(self._explorer.list_completed()))[0]
        if queued_count := len(self._explorer.list_arrivals()):
            raise ConflictError(
                f"{new_count} new, but the explorer has not confirmed {queued_count}: try again"
            )
        return len(transfers), new_count

    async def resume(self, first_block: int) -> list[Deposit]:
        """Resume a halted chain at `first_block`. Return later deposits no longer on chain."""
        checkpoint = await self._custody.listeners.fetch_checkpoint(self._chain_name)
        if not checkpoint.halted or checkpoint.block is None:
            raise ConflictError(f"{self._chain_name} is not halted")
        if first_block > checkpoint.block:
            raise InvalidInputError(
                f"the checkpoint is block {checkpoint.block}: resume from it or an earlier one"
            )
        block_hash = await self._adapter.fetch_block_hash(first_block - 1)
        transfers = await self._fetch_transfers(
            first_block, (await self._adapter.fetch_heads()).latest
        )
        on_chain_keys = {
            (derive_deposit_id(self._chain_name, transfer), transfer.receiver, transfer.amount)
            for transfer in transfers
        }
        lost_deposits = [
            deposit
            async for page in self._custody.snapshots.iterate_pages(Deposit)
            for deposit in page
            if deposit.chain == self._chain_name
            and deposit.arrival.block >= first_block
            and (deposit.id, deposit.arrival.receiver, deposit.arrival.amount) not in on_chain_keys
        ]
        await self._custody.listeners.resume(self._chain_name, first_block - 1, block_hash)
        log.warning(
            "%s resumed at block %d; %d deposits are no longer on the chain",
            self._chain_name,
            first_block,
            len(lost_deposits),
        )
        return lost_deposits

    async def _check_tokens(self) -> None:
        """Verify each token's on-chain decimals and open its custody wallet, once."""
        if self._are_tokens_checked:
            return
        for contract, unit in self._units.items():
            if (decimals := await self._adapter.fetch_decimals(contract)) != unit.decimals:
                raise ConflictError(
                    f"{unit.code} has {decimals} decimals on the chain, not {unit.decimals}"
                )
        for unit in self._units.values():
            with suppress(AlreadyExistsError):
                await self._custody.bus.execute(OPERATOR_ACTOR, OpenCustody(self._chain_name, unit))
        self._are_tokens_checked = True

    async def _fetch_range(self, first: int, last: int) -> list[IncomingTransfer] | None:
        """Fetch deposits and adapt the span. Return None if the range is too wide."""
        block_count = last - first + 1
        try:
            transfers = await self._adapter.fetch_arrivals(first, last, self)
        except ChainUnavailableError as error:  # Some providers just time out.
            self._span = max(block_count // 2, 1)
            if block_count > 1 and isinstance(error, RangeTooWideError):
                return None
            raise
        if block_count == self._span:
            self._span = min(block_count + block_count // 4 + 1, MAX_SPAN)
        return transfers

    async def _fetch_transfers(self, first: int, last: int) -> list[IncomingTransfer]:
        all_transfers: list[IncomingTransfer] = []
        while first <= last:
            end = min(last, first + self._span - 1)
            if (transfers := await self._fetch_range(first, end)) is not None:
                all_transfers += transfers
                first = end + 1
        return all_transfers

    async def _fetch_unfinalized(self, first: int, last: int) -> list[IncomingTransfer]:
        """On an EVM chain, read only the blocks that are new, unless the last read was reorganised.

        Ethereum has up to 95 blocks that are not final: too many logs to download on every poll.
        """
        if self._chain.network.family is not Family.EVM or first > last:
            return await self._fetch_transfers(first, last)
        tip = BlockId(last, await self._adapter.fetch_block_hash(last))
        transfers, next_block = [], first
        if self._unfinalized_range:
            cached_first, cached_tip = self._unfinalized_range
            if cached_first <= first <= cached_tip.number <= last and (
                cached_tip == tip
                or await self._adapter.fetch_block_hash(cached_tip.number) == cached_tip.hash
            ):
                transfers = [transfer for transfer in self._unfinalized if transfer.block >= first]
                next_block = cached_tip.number + 1
        transfers += await self._fetch_transfers(next_block, last)
        self._unfinalized, self._unfinalized_range = transfers, (first, tip)
        return transfers

    async def _advance_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Advance `checkpoint` to the last boundary before any deposit queued for the explorer."""
        oldest_block = min(
            (transfer.block for transfer in self._explorer.list_arrivals()), default=inf
        )
        index = sum(boundary.number < oldest_block for boundary in self._boundaries) - 1
        if index > 0:
            await self._custody.listeners.advance(
                self._chain_name, checkpoint, *self._boundaries[index]
            )
            del self._boundaries[:index]

    async def _credit_deposits(self, transfers: Sequence[IncomingTransfer]) -> tuple[int, int]:
        """Credit `transfers`. Return the counts of new deposits and of those still queued."""
        custody, name = self._custody, self._chain_name
        new_count = queued_count = 0
        for start in range(0, len(transfers), _CREDIT_BATCH_SIZE):
            page = {
                derive_deposit_id(name, transfer): transfer
                for transfer in transfers[start : start + _CREDIT_BATCH_SIZE]
            }
            existing_deposits = await custody.snapshots.get_many(Deposit, page)
            new_transfers = {
                stream: transfer
                for stream, transfer in page.items()
                if stream not in existing_deposits
            }
            owners = await custody.vault.fetch_owners(
                name, {transfer.receiver for transfer in new_transfers.values()}
            )
            senders = list(
                {sender for transfer in new_transfers.values() for sender in transfer.senders}
            )
            entries = await asyncio.gather(*map(custody.screening.find_listed_address, senders))
            sanctions_entries = dict(zip(senders, entries, strict=True))
            commands, recorded = [], list(existing_deposits)
            for stream, transfer in new_transfers.items():
                quarantine_reason = (
                    QuarantineReason.SANCTIONED_SENDER
                    if any(map(sanctions_entries.get, transfer.senders))
                    else None
                )
                if not quarantine_reason:
                    if (is_confirmed := self._explorer.request_check(stream, transfer)) is None:
                        queued_count += 1
                        continue
                    quarantine_reason = None if is_confirmed else QuarantineReason.UNCONFIRMED
                recorded.append(stream)
                unit, owner = self._units[transfer.contract], owners[transfer.receiver]
                commands.append(CreditDeposit(name, unit, transfer, owner, quarantine_reason))
            new_count += sum(await asyncio.gather(*map(self._record_deposit, commands)))
            self._explorer.remove_checks(recorded)
        return new_count, queued_count

    async def _record_deposit(self, command: CreditDeposit) -> bool:
        """Execute `command`. Return False if the deposit was already recorded."""
        try:
            deposit = (await self._custody.bus.execute(OPERATOR_ACTOR, command)).state(Deposit)
        except AlreadyExistsError:
            return False
        if deposit.doubt:
            log.warning("deposit %s is quarantined: %s", deposit.id, deposit.doubt)
        return True

    async def _build_pending_deposits(
        self, transfers: Sequence[IncomingTransfer]
    ) -> list[PendingDeposit]:
        owners = await self._custody.vault.fetch_owners(
            self._chain_name, {transfer.receiver for transfer in transfers}
        )
        snapshots = self._custody.snapshots
        payer_ids = {
            target.id: policy.get_payer_id(target)
            for policy in get_target_policies(self._custody.catalog)
            for target in (
                await snapshots.get_many(policy.aggregate_type, owners.values())
            ).values()
        }
        pending = []
        for transfer in transfers:
            owner, asset = owners[transfer.receiver], self._units[transfer.contract].code
            target_id = owner if owner in payer_ids else None
            pending.append(PendingDeposit(transfer, asset, payer_ids.get(owner, owner), target_id))
        return pending


async def _poll_chain(name: str, *, custody: Custody) -> None:
    """Poll chain `name` forever. Errors are handled here, as the runner backs off up to an hour."""
    listener, logged_error = None, None
    try:
        while True:
            try:
                listener = listener or ChainListener(custody, name)
                while await listener.credit_next_blocks():
                    pass
                logged_error = None
            except Exception as error:
                if str(error) != logged_error:
                    is_unexpected = not isinstance(
                        error, (ChainUnavailableError, DomainError, *DATABASE_ERRORS)
                    )
                    log.error("cannot follow %s: %s", name, error, exc_info=is_unexpected)
                logged_error = str(error)
                with suppress(*DATABASE_ERRORS):
                    await custody.listeners.record_error(name, logged_error or type(error).__name__)
            await asyncio.sleep(custody.chains[name].poll_seconds)
    finally:
        if listener:
            listener.reset_progress()


LISTEN = Task(
    "follow chains",
    list_chain_names,
    _poll_chain,
    is_enabled=has_chains,
    requires_server=True,
)
