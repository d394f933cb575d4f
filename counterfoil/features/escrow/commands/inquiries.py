"""Messages and evidence, from the parties to a dispute and from administrators."""

from collections.abc import Iterable

from counterfoil.commands.write_path.unit_of_work import Command, UnitOfWork
from counterfoil.domain.model import Id, LedgerState, make_not_found_error
from counterfoil.domain.user import ADMINS, Actor
from counterfoil.features.escrow.commands.terms import resolve_acting_party
from counterfoil.features.escrow.domain.inquiry import (
    EvidenceAdded,
    Inquiry,
    MessageAdded,
    check_submission_allowed,
)


class _InquirySubmission(Command):
    inquiry: Id
    on_behalf_of: str | None

    def get_prefetch_keys(self, ledger_state: LedgerState, actor: Actor) -> Iterable[str]:
        return (self.inquiry,)

    def _authorize_author(self, unit_of_work: UnitOfWork, sha256: str | None = None) -> Id:
        """Return the author's id, after checking their access and the inquiry's limits."""
        inquiry = unit_of_work.get(Inquiry, self.inquiry)
        author = resolve_acting_party(unit_of_work, self.on_behalf_of)
        if author not in (inquiry.buyer, inquiry.seller) and unit_of_work.actor.role not in ADMINS:
            raise make_not_found_error(Inquiry, self.inquiry)
        check_submission_allowed(inquiry, author, sha256)
        return author


class AddMessage(_InquirySubmission):
    text: str

    def decide(self, unit_of_work: UnitOfWork) -> None:
        unit_of_work.record(
            self.inquiry, MessageAdded(self._authorize_author(unit_of_work)), {"text": self.text}
        )


class AddEvidence(_InquirySubmission):
    name: str | None
    sha256: str
    size_bytes: int

    def decide(self, unit_of_work: UnitOfWork) -> None:
        added = EvidenceAdded(
            self._authorize_author(unit_of_work, self.sha256), self.sha256, self.size_bytes
        )
        unit_of_work.record(self.inquiry, added, {"name": self.name} if self.name else None)
