"""Posting, reading and reversing transactions."""

from collections.abc import AsyncIterator, Mapping, Sequence
from datetime import datetime

from counterfoil.commands.accounting.batches import BatchItem, TransactionBatch, execute_batch
from counterfoil.commands.accounting.refunds import Reversal
from counterfoil.commands.accounting.transfers import Transfer
from counterfoil.commands.write_path.batch import CommandEnvelope, CommandResult
from counterfoil.commands.write_path.idempotency import hash_key
from counterfoil.domain.errors import DomainError, InvalidInputError
from counterfoil.domain.transfer import Kind
from counterfoil.infra.keyring import Keyring
from counterfoil.library.arguments import (
    Amount,
    Arguments,
    Conditions,
    Entries,
    Movements,
    Parameters,
    Timestamp,
    TransactionInput,
    parse_arguments,
    parse_id,
    parse_value,
)
from counterfoil.library.methods.base import ACTOR, KEY_OWNER, BaseLedger, require_key
from counterfoil.library.results import (
    BatchResult,
    Transaction,
    TransferCost,
    convert_view,
)
from counterfoil.projections.history import HISTORY
from counterfoil.views.transactions import TransactionView


class TransactionMethods(BaseLedger):
    async def transfer(
        self,
        *,
        sender_wallet_id: str,
        receiver_wallet_id: str | None = None,
        receiver_email: str | None = None,
        amount: Amount,
        currency: str,
        idempotency_key: str | None = None,
        description: str | None = None,
        expected_fee: Amount | None = None,
        dry_run: bool = False,
    ) -> Transaction:
        """Send `amount` to another wallet. The sender also pays the asset's fee."""
        require_key(idempotency_key, dry_run)
        command = parse_arguments(
            Transfer,
            sender_wallet_id=sender_wallet_id,
            receiver_wallet_id=receiver_wallet_id,
            receiver_email=receiver_email,
            amount=amount,
            currency=currency,
            description=description,
            expected_fee=expected_fee,
        )
        async with self._begin_call():
            result = await self._execute(
                command, idempotency_key, "transfer", command, is_dry_run=dry_run
            )
            return await self._fetch_transaction_result(result, dry_run)

    async def preview_transfer(
        self,
        *,
        sender_wallet_id: str,
        receiver_wallet_id: str | None = None,
        receiver_email: str | None = None,
        amount: Amount,
        currency: str,
    ) -> TransferCost:
        """Return what `transfer` would cost now, or raise what it would. Nothing is written."""
        command = parse_arguments(
            Transfer,
            sender_wallet_id=sender_wallet_id,
            receiver_wallet_id=receiver_wallet_id,
            receiver_email=receiver_email,
            amount=amount,
            currency=currency,
        )
        async with self._begin_call() as container:
            result = await container.bus.execute_dry_run(ACTOR, command)
            return convert_view(
                await self._transactions.fetch_cost(result.recorded_events[-1]), TransferCost
            )

    async def post_transaction(
        self,
        *,
        entries: Entries | None = None,
        movements: Movements | None = None,
        template: str | None = None,
        parameters: Parameters | None = None,
        conditions: Conditions | None = None,
        idempotency_key: str | None = None,
        description: str | None = None,
        reference: str | None = None,
        metadata: Mapping[str, str] | None = None,
        effective_at: datetime | str | None = None,
        dry_run: bool = False,
    ) -> Transaction:
        """Post one of balanced `entries`, `movements` and a `template`. No fee is added.

        A `dry_run` needs no `idempotency_key`, writes nothing, and also returns `balances`.
        """
        require_key(idempotency_key, dry_run)
        item = parse_arguments(
            BatchItem,
            entries=entries,
            movements=movements,
            template=template,
            parameters=parameters,
            conditions=conditions,
            idempotency_key=idempotency_key or "",
            description=description,
            reference=reference,
            metadata=metadata,
            effective_at=effective_at,
        )
        async with self._begin_call() as container:
            envelope = item.make_envelope(container.keyring, KEY_OWNER, is_dry_run=dry_run)
            result = await container.bus.execute(
                ACTOR, item, envelope.idempotency_key, is_dry_run=dry_run
            )
            return await self._fetch_transaction_result(result, dry_run)

    async def post_transactions(
        self,
        transactions: Sequence[TransactionInput],
        atomic: bool = True,
        *,
        dry_run: bool = False,
    ) -> list[BatchResult]:
        """Post up to 10,000 transactions in order, in one commit. Return a result for each.

        If `atomic`, the first error is raised with its `index`, and nothing is written.
        Otherwise a refused transaction has its `error` in its result, and the others are posted.
        A `dry_run` writes nothing, and each result has `entries` and `balances`.
        """
        if not isinstance(transactions, list | tuple):
            raise InvalidInputError.for_field("transactions", "must be a list or a tuple")
        # Each item is validated separately below, so that it can fail separately.
        parse_arguments(
            TransactionBatch[None], transactions=[None] * len(transactions), atomic=atomic
        )
        async with self._begin_call() as container:
            items = [
                _parse_batch_item(container.keyring, transaction, dry_run)
                for transaction in transactions
            ]
            results = await execute_batch(
                container.bus, ACTOR, items, atomic=atomic, is_dry_run=dry_run
            )
            if dry_run:
                return [await self._fetch_dry_run_item(result) for result in results]
        return [_convert_batch_result(result) for result in results]

    async def find_transaction(self, idempotency_key: str) -> Transaction | None:
        """Return the transaction that a library call posted with `idempotency_key`, or None."""
        key = parse_arguments(Arguments, idempotency_key=idempotency_key).idempotency_key
        if key is None:
            raise InvalidInputError.for_field("idempotencyKey", "is required")
        async with self._begin_call() as container:
            key_hash = hash_key(container.keyring, KEY_OWNER, key)
            if (record := await self._transactions.find_record_by_key(key_hash)) is None:
                return None
            views = await self._transactions.fetch_current_views([record])
            return convert_view(views[record.position], Transaction)

    async def get_transaction(self, transaction_id: str) -> Transaction:
        """Return a transaction, with the `status` that reversals have given it."""
        async with self._begin_call():
            record = await self._transactions.fetch_record(
                parse_id(transaction_id, "transaction_id")
            )
            views = await self._transactions.fetch_current_views([record])
            return convert_view(views[record.position], Transaction)

    async def list_transactions(
        self,
        *,
        wallet_id: str | None = None,
        type: Kind | str | None = None,  # noqa: A002
        reference: str | None = None,
        metadata: Mapping[str, str] | None = None,
        linked_id: str | None = None,
        start: Timestamp | None = None,
        end: Timestamp | None = None,
    ) -> AsyncIterator[Transaction]:
        """Iterate over the transactions that match every filter, most recently written first.

        `start` and `end` are inclusive bounds on the effective time.
        """
        filters = parse_arguments(
            Arguments,
            wallet_id=wallet_id,
            type=type,
            reference=reference,
            metadata=metadata,
            linked_id=linked_id,
            start=start,
            end=end,
        )

        async def fetch_page(before: int, limit: int) -> dict[int, TransactionView]:
            wallet_ids = None
            if filters.wallet_id:
                wallet_ids = {(await self._fetch_wallet(filters.wallet_id)).id}
            records = await self._transactions.search_records(
                before,
                limit,
                wallet_ids=wallet_ids,
                transaction_type=filters.type,
                reference=filters.reference,
                metadata=filters.metadata,
                linked_id=filters.linked_id,
                start=filters.start,
                end=filters.end,
            )
            return await self._transactions.fetch_current_views(records)

        async for view in self._iterate_pages(fetch_page, HISTORY):
            yield convert_view(view, Transaction)

    async def reverse_transaction(
        self,
        transaction_id: str,
        *,
        reason: str,
        amount: Amount | None = None,
        refund_fee: bool = False,
        reference: str | None = None,
        metadata: Mapping[str, str] | None = None,
        idempotency_key: str | None = None,
        dry_run: bool = False,
    ) -> Transaction:
        """Post the opposite of a transaction. A partial `amount` requires `idempotency_key`."""
        transaction_id = parse_id(transaction_id, "transaction_id")
        terms = parse_arguments(
            Reversal,
            reason=reason,
            amount=amount,
            refund_fee=refund_fee,
            reference=reference,
            metadata=metadata,
        )
        if not dry_run:
            terms.check_idempotency_key(idempotency_key)
        async with self._begin_call():
            original = await self._transactions.fetch_original(transaction_id)
            command = terms.build_command(original, dry_run)
            result = await self._execute(
                command,
                idempotency_key,
                "reverse_transaction",
                transaction_id,
                terms,
                is_dry_run=dry_run,
            )
            return await self._fetch_transaction_result(result, dry_run)

    async def _fetch_transaction_result(
        self, result: CommandResult, is_dry_run: bool = False
    ) -> Transaction:
        view = await self._results.fetch_transaction_view(result, is_dry_run)
        return convert_view(view, Transaction)

    async def _fetch_dry_run_item(self, result: CommandResult | Exception) -> BatchResult:
        if isinstance(result, Exception):
            return _convert_batch_result(result)
        posted = await self._fetch_transaction_result(result, is_dry_run=True)
        return BatchResult(True, posted.id, posted.position, None, posted.entries, posted.balances)


def _parse_batch_item(
    keyring: Keyring, value: object, is_dry_run: bool
) -> CommandEnvelope | DomainError:
    try:
        return parse_value(BatchItem, value).make_envelope(
            keyring, KEY_OWNER, is_dry_run=is_dry_run
        )
    except DomainError as error:
        return error


def _convert_batch_result(result: CommandResult | Exception) -> BatchResult:
    """Convert a success or a `DomainError` to a `BatchResult`. Raise any other exception."""
    if isinstance(result, CommandResult):
        return BatchResult(
            True, result.recorded_events[-1].stream, result.recorded_events[-1].position
        )
    if isinstance(result, DomainError):
        return BatchResult(False, error=result)
    raise result
