"""A third-party feature's event view and notification template."""

from typing import ClassVar

import pytest
from msgspec.structs import replace

from counterfoil.commands.principals.users import AddCustomer
from counterfoil.container import SyncContainer
from counterfoil.domain.asset import AssetRegistered
from counterfoil.domain.user import User
from counterfoil.extension import (
    Aggregate,
    Command,
    Event,
    Feature,
    NotificationTemplate,
    PresentationPolicy,
)
from counterfoil.feature_set import FeatureSet
from counterfoil.features.notifications.domain import index_templates
from counterfoil.features.notifications.queries import Notifications
from counterfoil.queries.feed import EventFeed
from counterfoil.queries.subjects import Subjects


class Voucher(Aggregate, frozen=True, kw_only=True):
    points: int


class VoucherIssued(Event, frozen=True):
    topic: ClassVar[str] = "voucher.issued"
    announced: ClassVar[bool] = True
    holder_id: str

    def evolve(self, before, record):
        return Voucher(id=record.stream, points=40)

    def parties(self, record):
        return (self.holder_id,)


class IssueVoucher(Command):
    holder_id: str

    def decide(self, unit_of_work):
        unit_of_work.start(VoucherIssued(self.holder_id))


class VoucherPresentation(PresentationPolicy):
    def get_view_builders(self):
        return {Voucher: self.build_voucher_view}

    async def build_voucher_view(self, voucher):
        return {"label": f"{voucher.points} points"}

    async def fetch_subject_name(self, state):
        return "A voucher" if isinstance(state, Voucher) else None


TEMPLATE = NotificationTemplate(
    VoucherIssued, "payments", "You got {{ data.label }}", "Spend them."
)
FEATURE = Feature(
    name="vouchers",
    aggregates=[Voucher],
    events=[VoucherIssued],
    policies=[VoucherPresentation],
    notifications=[TEMPLATE],
)


def test_feature_supplies_event_view_subject_name_and_notification(direct):
    direct.engine = engine = direct.new_engine(FeatureSet([FEATURE]))
    user = direct.execute(AddCustomer("ann")).state(User)
    voucher = direct.execute(IssueVoucher(user.id)).state(Voucher)
    with SyncContainer(direct.settings, engine.features) as container:
        container.projector.catch_up(direct.head())

    page = direct.run(engine.get(EventFeed).fetch_page(user.id, 0, 10, ["voucher.issued"]))
    assert [event.data for event in page.events] == [{"label": "40 points"}]
    (notification,) = direct.run(engine.get(Notifications).fetch_page(user, 100, 10))
    assert (notification.title, notification.body) == ("You got 40 points", "Spend them.")
    (subject,) = direct.run(engine.get(Subjects).fetch_views([voucher.id]))
    assert subject.name == "A voucher"


@pytest.mark.parametrize(
    ("templates", "message"),
    [
        ([TEMPLATE, TEMPLATE], "'voucher.issued' is declared twice"),
        ([replace(TEMPLATE, category="gifts")], "has category 'gifts', expected one of payments"),
        ([replace(TEMPLATE, event_type=AssetRegistered)], "needs an event with announced = True"),
    ],
)
def test_undeliverable_template_is_rejected(templates, message):
    with pytest.raises(ValueError, match=message):
        index_templates(templates)
