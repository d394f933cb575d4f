"""Holds."""

from collections.abc import AsyncIterator, Mapping
from datetime import datetime
from functools import partial

from counterfoil.commands.accounting.captures import CaptureHold, CaptureTerms
from counterfoil.commands.accounting.holds import IncreaseHold, IncreaseTerms, PlaceHold, VoidHold
from counterfoil.commands.write_path.unit_of_work import Command
from counterfoil.domain import hold
from counterfoil.library.arguments import (
    Amount,
    Arguments,
    Conditions,
    Entries,
    Movements,
    Parameters,
    parse_arguments,
    parse_id,
)
from counterfoil.library.methods.base import BaseLedger, require_key
from counterfoil.library.results import (
    Hold,
    convert_view,
)
from counterfoil.projections.directory import DIRECTORY


class HoldMethods(BaseLedger):
    async def place_hold(
        self,
        *,
        wallet_id: str | None = None,
        amount: Amount | None = None,
        entries: Entries | None = None,
        movements: Movements | None = None,
        template: str | None = None,
        parameters: Parameters | None = None,
        conditions: Conditions | None = None,
        idempotency_key: str | None = None,
        expires_at: datetime | str | None = None,
        reference: str | None = None,
        metadata: Mapping[str, str] | None = None,
        dry_run: bool = False,
    ) -> Hold:
        """Reserve `amount` in a wallet, or what `entries`, `movements` or a `template` debit.

        It lowers `available`, and not `balance`. Only a `dry_run` needs no `idempotency_key`.
        """
        require_key(idempotency_key, dry_run)
        command = parse_arguments(
            PlaceHold,
            wallet_id=wallet_id,
            amount=amount,
            entries=entries,
            movements=movements,
            template=template,
            parameters=parameters,
            conditions=conditions,
            expires_at=expires_at,
            reference=reference,
            metadata=metadata,
        )
        return await self._execute_on_hold(
            command, idempotency_key, "place_hold", command, is_dry_run=dry_run
        )

    async def increase_hold(
        self,
        hold_id: str,
        *,
        amount: Amount | None = None,
        parameters: Parameters | None = None,
        idempotency_key: str | None = None,
        dry_run: bool = False,
    ) -> Hold:
        """Add `amount` to a hold, or replace its `parameters` so that it holds more.

        Only a `dry_run` needs no `idempotency_key`.
        """
        require_key(idempotency_key, dry_run)
        hold_id = parse_id(hold_id, "hold_id")
        terms = parse_arguments(IncreaseTerms, amount=amount, parameters=parameters)
        command = IncreaseHold(hold_id, terms)
        return await self._execute_on_hold(
            command, idempotency_key, "increase_hold", hold_id, terms, is_dry_run=dry_run
        )

    async def capture_hold(
        self,
        hold_id: str,
        *,
        receiver_wallet_id: str | None = None,
        amount: Amount | None = None,
        entries: Entries | None = None,
        parameters: Parameters | None = None,
        final: bool = True,
        description: str | None = None,
        idempotency_key: str | None = None,
        dry_run: bool = False,
    ) -> Hold:
        """Pay from a hold to one wallet, to `entries`, or as the hold was placed.

        If `final`, the rest is released. Otherwise it stays held, and a key is required.
        """
        hold_id = parse_id(hold_id, "hold_id")
        terms = parse_arguments(
            CaptureTerms,
            receiver_wallet_id=receiver_wallet_id,
            amount=amount,
            entries=entries,
            parameters=parameters,
            final=final,
            description=description,
        )
        if not dry_run:
            terms.check_idempotency_key(idempotency_key)
        command = CaptureHold(hold_id, terms)
        return await self._execute_on_hold(
            command, idempotency_key, "capture_hold", hold_id, terms, is_dry_run=dry_run
        )

    async def void_hold(self, hold_id: str, *, idempotency_key: str | None = None) -> Hold:
        """Release all that a hold still reserves."""
        hold_id = parse_id(hold_id, "hold_id")
        return await self._execute_on_hold(VoidHold(hold_id), idempotency_key, "void_hold", hold_id)

    async def get_hold(self, hold_id: str) -> Hold:
        """Return a hold, or raise `NotFoundError`."""
        async with self._begin_call():
            state = await self._aggregates.fetch_state(hold.Hold, parse_id(hold_id, "hold_id"))
            return convert_view(await self._holds.fetch_view(state), Hold)

    async def list_holds(
        self, *, wallet_id: str | None = None, status: hold.HoldStatus | str | None = None
    ) -> AsyncIterator[Hold]:
        """Iterate over the holds that match every filter, newest first."""
        filters = parse_arguments(Arguments, status=status)
        wallet = None
        if reference := parse_arguments(Arguments, name=wallet_id).name:
            async with self._begin_call():
                if (wallet := await self._holds.find_wallet(reference)) is None:
                    return
        fetch_page = partial(self._holds.search_holds, wallet=wallet, status=filters.status)
        async for view in self._iterate_pages(fetch_page, DIRECTORY):
            yield convert_view(view, Hold)

    async def _execute_on_hold(
        self, command: Command, key: str | None, *request: object, is_dry_run: bool = False
    ) -> Hold:
        async with self._begin_call():
            result = await self._execute(command, key, *request, is_dry_run=is_dry_run)
            return convert_view(await self._results.fetch_hold_view(result, is_dry_run), Hold)
