"""Many transactions in one submission, each with its own idempotency key."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta

from counterfoil.commands.accounting.transactions import PostTransaction
from counterfoil.commands.write_path import idempotency
from counterfoil.commands.write_path.batch import (
    CommandEnvelope,
    CommandResult,
    Failure,
    Submission,
)
from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.commands.write_path.idempotency import IdempotencyKey
from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.domain.errors import DomainError, IdempotencyKeyRequiredError
from counterfoil.domain.user import Actor
from counterfoil.infra.keyring import Keyring

MAX_TRANSACTIONS = 10_000


class BatchItem(PostTransaction):
    idempotency_key: Annotated[str, Meta(max_length=idempotency.MAX_KEY_LENGTH)] = ""

    def make_envelope(
        self, keyring: Keyring, key_owner: str, *, is_dry_run: bool = False
    ) -> CommandEnvelope:
        """Bind this transaction to its `idempotency_key`, which never expires.

        The key is required unless `is_dry_run`.
        """
        if not self.idempotency_key:
            if is_dry_run:
                return CommandEnvelope(self, idempotency.generate_key())
            raise IdempotencyKeyRequiredError(
                "each transaction of a batch needs an idempotencyKey", field="idempotencyKey"
            )
        key = idempotency.build_idempotency_key(
            keyring, key_owner, self.idempotency_key, self, expires=False
        )
        return CommandEnvelope(self, key)


class TransactionBatch[T](Input):
    transactions: Annotated[list[T], Meta(min_length=1, max_length=MAX_TRANSACTIONS)]
    atomic: bool = True
    dry_run: bool = False


async def execute_batch(
    bus: CommandBus,
    actor: Actor,
    items: Sequence[CommandEnvelope | DomainError],
    batch_key: IdempotencyKey | None = None,
    *,
    atomic: bool,
    is_dry_run: bool = False,
) -> list[CommandResult | Exception]:
    """Return a result for each of `items`, in which an error stands for invalid input.

    If `atomic`, raise the first error with its `index` instead, and write nothing.
    """
    envelopes = [item for item in items if isinstance(item, CommandEnvelope)]
    if atomic:
        for index, item in enumerate(items):
            if isinstance(item, DomainError):
                raise _add_index(item, index)
        (group_result,) = await bus.execute_many(
            Submission(actor, [envelopes], batch_key, is_dry_run)
        )
        if isinstance(group_result, Failure):
            raise _add_index(group_result.error, group_result.index)
        return [*group_result]
    submission = Submission(actor, [(envelope,) for envelope in envelopes], batch_key, is_dry_run)
    results = (
        result.error if isinstance(result, Failure) else result[0]
        for result in await bus.execute_many(submission)
    )
    return [item if isinstance(item, DomainError) else next(results) for item in items]


def _add_index(error: Exception, index: int) -> Exception:
    """Set `index` on a `DomainError`, and prefix its path with `transactions[index]`."""
    if isinstance(error, DomainError):
        error.prefix_path(f"transactions[{index}]").index = index
    return error
