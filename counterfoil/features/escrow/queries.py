"""Fetches what the views of escrows and inquiries show."""

from dataclasses import dataclass

from counterfoil.domain.model import Id, Time
from counterfoil.domain.user import User
from counterfoil.features.escrow.domain.escrow import Escrow
from counterfoil.features.escrow.domain.inquiry import Inquiry
from counterfoil.features.escrow.views import escrows, inquiries
from counterfoil.infra.store.log import EventLogReader
from counterfoil.infra.store.snapshots import SnapshotRepository


@dataclass(frozen=True)
class EscrowQueries:
    snapshots: SnapshotRepository
    log: EventLogReader

    async def fetch_view(
        self, escrow: Escrow, caller: Id | None = None, now: Time = ""
    ) -> escrows.EscrowView:
        """Return the view of `escrow`. With `caller`, it lists their actions at `now`."""
        unit = await self.snapshots.fetch_unit(escrow.asset)
        titles = await self.log.private(escrow.position) or {}
        return escrows.make_escrow_view(escrow, unit, titles, caller, now)

    async def fetch_detail(self, escrow: Escrow, caller: Id) -> escrows.EscrowView:
        """Return the view of `escrow` for `caller`, with the parties' emails and the timeline."""
        view = await self.fetch_view(escrow, caller, await self.log.fetch_time())
        users = await self.snapshots.get_many(User, (escrow.buyer, escrow.seller))
        events = await self.log.fetch_stream(escrow.id, escrow.version)
        emails = escrows.select_visible_emails(escrow, users, events, caller)
        view.buyer_email, view.seller_email = emails
        view.timeline = escrows.build_timeline(escrow, events)
        return view

    async def fetch_inquiry_summary(self, inquiry: Inquiry) -> inquiries.InquirySummary:
        escrow = await self.snapshots.find(Escrow, inquiry.escrow)
        assert escrow
        unit = await self.snapshots.fetch_unit(escrow.asset)
        title = (await self.log.private(escrow.position) or {}).get("title")
        return inquiries.make_inquiry_summary(inquiry, escrow, unit, title)

    async def fetch_inquiry_detail(self, inquiry: Inquiry) -> inquiries.InquiryView:
        summary = await self.fetch_inquiry_summary(inquiry)
        events = await self.log.fetch_stream(inquiry.id, inquiry.version)
        return inquiries.build_inquiry_detail(inquiry, summary, events)
