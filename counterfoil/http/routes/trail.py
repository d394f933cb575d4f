"""The audit trail."""

from typing import Any

from counterfoil.audit.story import get_event_data
from counterfoil.commands import fields
from counterfoil.domain.model import Event, Id, RecordedEvent, Time
from counterfoil.domain.user import OPERATORS
from counterfoil.http.call import RequestContext
from counterfoil.http.paging import Listing, Page
from counterfoil.http.routing import Routes
from counterfoil.http.scopes import AUDIT
from counterfoil.infra.store.log import EventLogReader
from counterfoil.projections.trail import TRAIL, AuditTrail
from counterfoil.views.base import View

routes = Routes("Administration")


class TrailQuery(Listing):
    actor_id: fields.Uuid | None = None
    action: fields.Name | None = None
    subject_id: fields.Uuid | None = None


class ActView(View):
    position: int
    action: str
    actor_id: Id
    actor_role: str
    subject_id: Id
    details: dict[str, Any]
    created_at: Time
    reason: str | None = None


def _build_audit_entry_view(record: RecordedEvent[Event], role: str) -> ActView:
    details, reason = get_event_data(record.event), (record.private or {}).get("reason")
    return ActView(
        record.position,
        record.event.topic,
        record.actor,
        role,
        record.stream,
        details,
        record.at,
        reason,
    )


@routes("GET /admin/audit-logs", OPERATORS, keys=AUDIT)
async def list_audit_logs(
    call: RequestContext, query: TrailQuery, *, trail: AuditTrail, log: EventLogReader
) -> Page[ActView]:
    """List the privileged acts in the log."""
    await call.catch_up(query, TRAIL)
    roles_by_position = await trail.search_records(
        query.actor_id, query.action, query.subject_id, query.before, query.fetch
    )
    records = await log.fetch_events(roles_by_position)
    return query.page(
        {
            record.position: _build_audit_entry_view(record, roles_by_position[record.position])
            for record in records
        }
    )
