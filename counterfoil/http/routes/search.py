"""Search by id or name."""

from typing import Annotated

from msgspec import Meta

from counterfoil.commands import fields
from counterfoil.domain.errors import InvalidInputError
from counterfoil.domain.transfer import TransferPosted
from counterfoil.domain.user import ADMINS, User, format_email_alias, format_external_id_alias
from counterfoil.domain.wallet import Wallet, format_wallet_alias
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Read
from counterfoil.http.routing import Routes
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.balances import BALANCES, Balances
from counterfoil.projections.history import HISTORY, History, make_label_keys
from counterfoil.queries.subjects import Subject, Subjects

MAX_RESULTS_PER_TYPE = 20

routes = Routes("Administration")


class Search(Read):
    q: fields.Name


class Ids(Read):
    ids: Annotated[str, Meta(max_length=37 * 200, description="Up to 200, with commas between.")]


@routes("GET /admin/names", ADMINS)
async def get_names(call: RequestContext, query: Ids, *, subjects: Subjects) -> list[Subject]:
    """Say what kind of thing each id is, and the name of a user, a wallet or a service."""
    ids = query.ids.lower().split(",")
    if not all(map(fields.is_uuid, ids)):
        raise InvalidInputError.for_field("ids", "must be ids, with commas between them")
    return await subjects.fetch_views(ids)


@routes("GET /admin/search", ADMINS)
async def search(
    call: RequestContext,
    query: Search,
    *,
    subjects: Subjects,
    snapshots: SnapshotRepository,
    log: EventLogReader,
    history: History,
    balances: Balances,
) -> list[Subject]:
    """Find what has this id, email address, `externalId`, wallet name or reference.

    If nothing has, it gives wallets whose names begin so. There are at most 20 of a kind.
    """
    text, end_position = query.q.strip(), Listing().before
    if not text:
        raise InvalidInputError.for_field("q", "must not be blank")
    await call.catch_up(query, BALANCES, HISTORY)
    alias_matches = (
        await snapshots.find(User, format_email_alias(text.lower())),
        await snapshots.find(User, format_external_id_alias(text)),
        await snapshots.find(Wallet, format_wallet_alias(text)),
    )
    results = await subjects.build_views(alias_matches)
    records = await log.fetch_events(
        await history.list_positions(
            make_label_keys(text, None), end_position, MAX_RESULTS_PER_TYPE
        )
    )
    if fields.is_uuid(text):
        results += await subjects.fetch_views([text.lower()])
        records += await log.fetch_stream(text, until_version=1)
    results += [
        Subject(record.stream, "Transaction", record.event.reference)
        for record in reversed(records)
        if isinstance(record.event, TransferPosted)
    ]
    if not results:
        wallets = await balances.search_wallets(end_position, MAX_RESULTS_PER_TYPE, prefix=text)
        results = await subjects.build_views(wallets.values())
    return list({subject.id: subject for subject in results}.values())
