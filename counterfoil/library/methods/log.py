"""The log: its events, checkpoints, receipts and verification."""

from collections.abc import AsyncIterator, Sequence
from functools import partial

from counterfoil.audit.receipt import Receipt
from counterfoil.library.arguments import (
    Arguments,
    parse_arguments,
    parse_id,
    parse_value,
)
from counterfoil.library.methods.base import PAGE_SIZE, BaseLedger
from counterfoil.library.results import (
    Event,
    Verification,
    convert_view,
)
from counterfoil.queries.events import check_within_log, select_topics
from counterfoil.queries.feed import EventFeed
from counterfoil.queries.verification import fetch_ledger_state, verify_live_ledger


class LogMethods(BaseLedger):
    async def list_events(
        self, *, after: int = 0, topics: Sequence[str] | None = None
    ) -> AsyncIterator[Event]:
        """Iterate over the log from the position `after`, exclusive, to its end."""
        filters = parse_arguments(Arguments, after=after, topics=topics)
        async with self._begin_call() as container:
            selected_topics = select_topics(filters.topics, container.features.catalog.topics)
            position = check_within_log(filters.after, await container.log.fetch_head_position())
        has_more = bool(selected_topics)
        while has_more:
            async with self._begin_call() as container:
                page = await container.get(EventFeed).fetch_page(
                    None, position, PAGE_SIZE, selected_topics
                )
            position, has_more = page.reached, page.more
            for event in convert_view(page.events, list[Event]):
                yield event

    async def get_checkpoint(self) -> str:
        """Return a signed checkpoint that covers every acknowledged write."""
        async with self._begin_call():
            return await self._runtime.run_in_thread(
                self._runtime.sync_container.checkpoint_signer.seal_head
            )

    async def get_verifier_key(self) -> str:
        """Return the public key that verifies new checkpoints and receipts."""
        async with self._begin_call() as container:
            return (await fetch_ledger_state(container.snapshots)).verifier_keys[-1]

    async def get_receipt(self, transaction_id: str) -> Receipt:
        """Return a transaction's record, with the proof that it is in a signed checkpoint."""
        async with self._begin_call() as container:
            record = await self._transactions.fetch_record(
                parse_id(transaction_id, "transaction_id")
            )
            if await container.proofs.fetch_sealed_size() < record.position:
                await self._runtime.run_in_thread(
                    self._runtime.sync_container.checkpoint_signer.seal_head
                )
            return await container.proofs.fetch_receipt(record.position)

    async def verify(self, *, keys: Sequence[str] = (), since: str | None = None) -> Verification:
        """Replay the whole log, and compare it with the checkpoints, snapshots and read models.

        `keys` are the verifier keys to trust, by default those in the log. `since` is an earlier
        checkpoint that the log must extend. Raise `LogIntegrityError` or `VerificationError`.
        """
        trusted_keys = parse_value(list[str], keys)
        async with self._begin_call() as container:
            state = await fetch_ledger_state(container.snapshots)
            view = await self._runtime.run_in_thread(
                partial(
                    verify_live_ledger, self._runtime.sync_container, state, trusted_keys, since
                )
            )
        return convert_view(view, Verification)
