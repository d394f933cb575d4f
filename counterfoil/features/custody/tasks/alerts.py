"""Emails the administrators about each withdrawal that awaits approval."""

import logging
from collections.abc import Collection

from counterfoil.commands.write_path.bus import CommandBus
from counterfoil.domain.model import Id, derive_id
from counterfoil.domain.user import ADMINISTRATORS_KEY, OPERATOR_ACTOR, Administrators, User
from counterfoil.features.chains import has_chains
from counterfoil.features.custody.commands.withdrawals import FlagWithdrawal
from counterfoil.features.custody.domain.payout import Payout
from counterfoil.features.custody.queries import CustodyQueries
from counterfoil.infra.background.effects import Effects
from counterfoil.infra.mail.letters import Template
from counterfoil.infra.mail.mailer import Mailer, has_mail_transport
from counterfoil.infra.mail.refusal import MessageRejectedError
from counterfoil.infra.store.snapshots import SnapshotRepository
from counterfoil.projections.directory import AggregateIndex
from counterfoil.workers.task import Task

_ALERT_TEMPLATE = Template(
    "A withdrawal of {{ data.amount }} {{ data.currency }} needs approval",
    "User {{ data.user_id }} asks to send it to {{ data.address }}. The amount is held until an"
    " administrator decides.\nApproval: {{ data.approval_id }}",
)

log = logging.getLogger(__name__)


async def _find_unalerted_withdrawals(
    excluded_ids: Collection[str],
    limit: int,
    *,
    mailer: Mailer,
    effects: Effects,
    index: AggregateIndex,
) -> list[Id]:
    """Return withdrawal ids due an approval alert; none while mail is disabled or paused."""
    if not await mailer.enabled() or await effects.is_paused():
        return []
    return await index.list_due_ids(Payout, excluded_ids, limit)


async def _send_alerts(
    withdrawal_id: Id,
    *,
    mailer: Mailer,
    snapshots: SnapshotRepository,
    bus: CommandBus,
    queries: CustodyQueries,
) -> None:
    """Email each administrator, then record it. A crash may repeat an alert but never loses one."""
    payout = await snapshots.find(Payout, withdrawal_id)
    admins = (await snapshots.fetch({ADMINISTRATORS_KEY})).get(ADMINISTRATORS_KEY)
    if not (payout and payout.due_at() and isinstance(admins, Administrators)):
        return
    message = _ALERT_TEMPLATE.fill(data=await queries.fetch_payout_view(payout, operator=True))
    temporary_error = None
    async with mailer.session() as send:
        for admin in (await snapshots.get_many(User, admins.ids)).values():
            try:
                if admin.email_verified and (address := admin.profile.email):
                    await send(address, message, derive_id("mail", f"{admin.id} {withdrawal_id}"))
            except MessageRejectedError as error:
                if error.for_good:
                    log.warning("mail to user %s failed permanently: %s", admin.id, error)
                else:
                    temporary_error = error
    if temporary_error:  # Raised last, so that it blocks no other administrator's alert.
        raise temporary_error
    await bus.execute(OPERATOR_ACTOR, FlagWithdrawal(withdrawal_id))


MAIL = Task(
    "mail withdrawal alerts",
    _find_unalerted_withdrawals,
    _send_alerts,
    max_concurrency=1,
    is_enabled=lambda settings: has_chains(settings) and has_mail_transport(settings),
    requires_server=True,
)
