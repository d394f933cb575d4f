"""Views of a business and its reporting periods."""

from counterfoil.domain.model import Id, Time
from counterfoil.features.attestations.domain.business import Business, Status
from counterfoil.features.attestations.domain.calendar import Cadence
from counterfoil.views.base import View


class BusinessView(View):
    id: Id
    owner_id: Id
    name: str
    reporting_period: Cadence
    reporting_timezone: str
    status: Status
    created_at: Time
    next_reminder_at: Time | None
    last_reminder_sent_at: Time | None
    last_reminded_period: str | None


class ReportingPeriodView(View):
    period: str
    reporting_timezone: str
    starts_at: Time
    ends_at: Time
    """The first instant that is not in it."""


def make_business_view(business: Business) -> BusinessView:
    return BusinessView(
        business.id,
        business.owner,
        business.name,
        business.period,
        business.timezone,
        business.status,
        business.created_at,
        business.due_at(),
        business.reminded_at,
        next(iter(business.reminded), None),
    )
