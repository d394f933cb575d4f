"""Escrows in every state, and their disputes."""

from decimal import Decimal
from hashlib import sha256

from counterfoil.commands.write_path.unit_of_work import UnitOfWork
from counterfoil.demo.cast import ADA, BEN, CLEO, FRIENDS, IRIS, STUDIO, Person
from counterfoil.demo.month import Month
from counterfoil.demo.policy import DemoPolicy, DemoSteps
from counterfoil.features.escrow.commands.inquiries import AddEvidence, AddMessage
from counterfoil.features.escrow.commands.terms import CreateEscrow, MilestoneTerms, SetEscrowFee
from counterfoil.features.escrow.commands.transitions import ActionTerms, ActOnEscrow, ForceClose
from counterfoil.features.escrow.domain.escrow import Escrow
from counterfoil.features.escrow.domain.inquiry import Inquiry, format_evidence_key
from counterfoil.features.escrow.domain.rules import Action

_DELIVERED = "accept fund start deliver"
_DEALS = [
    ("Oak dining table", 640, ""),
    ("Road bicycle", 480, "accept"),
    ("Camera lens", 350, "accept fund"),
    ("Wedding photographs", 900, "accept fund start"),
    ("Translation of a manual", 420, _DELIVERED),
    ("Concert piano hire", 300, "accept fund cancel"),
    *((title, amount, f"{_DELIVERED} approve") for title, amount in [
        ("Logo design", 750), ("Garden plan", 260), ("Used laptop", 820), ("Portrait", 390),
    ]),
]  # fmt: skip


class EscrowDemo(DemoPolicy):
    def configure_ledger(self, unit_of_work: UnitOfWork) -> None:
        SetEscrowFee(basis_points=100).decide(unit_of_work)

    def get_steps(self) -> DemoSteps:
        return {70: _add_escrows, 80: _add_disputes}


async def _add_escrows(month: Month) -> None:
    for title, amount, steps in _DEALS:
        await _create_escrow(month, month.random.choice(FRIENDS), title, amount, steps)
    stages = {"Sketches": 300, "Design": 500, "Launch": 400}
    milestones = [MilestoneTerms(Decimal(amount), title) for title, amount in stages.items()]
    escrow = await _create_escrow(month, STUDIO, "New website", 1200, "accept", milestones)
    for number, steps in enumerate(("fund deliver approve", "fund deliver"), 1):
        await _advance_escrow(month, escrow, STUDIO, steps, number)


async def _add_disputes(month: Month) -> None:
    settled = await _create_escrow(month, BEN, "Vintage armchair", 280, f"{_DELIVERED} dispute")
    reason, half = "Both sides agreed to halve it", Decimal(140)
    split = ForceClose(escrow=settled.id, buyer_amount=half, seller_amount=half, reason=reason)
    await month.execute_as(IRIS, split)

    escrow = await _create_escrow(month, CLEO, "Kitchen cabinets", 1400, f"{_DELIVERED} dispute")
    inquiry = escrow.parts[0].inquiry
    assert inquiry
    for who, text in (
        (ADA, "Two doors arrived scratched, and one hinge is missing."),
        (CLEO, "They left the workshop in good order. I can replace the hinge."),
        (IRIS, "Please both send what you have from the day of delivery."),
    ):
        await month.execute_as(who, AddMessage(inquiry, None, text))
    note = b"Sample delivery note: six cabinets, two marked as scratched.\n"
    digest = sha256(note).hexdigest()
    added = await month.execute_as(
        ADA, AddEvidence(inquiry, None, "delivery-note.txt", digest, len(note))
    )
    await month.store_file(format_evidence_key(added.state(Inquiry), digest), note)


async def _create_escrow(
    month: Month,
    seller: Person,
    title: str,
    amount: int,
    steps: str,
    milestones: list[MilestoneTerms] | None = None,
) -> Escrow:
    """Create an escrow with Ada as the buyer, and take the space-separated actions in `steps`."""
    offer = CreateEscrow(
        title=title,
        amount=Decimal(amount),
        currency="USD",
        seller_email=seller.email,
        milestones=milestones,
    )
    return await _advance_escrow(
        month, (await month.execute_as(ADA, offer)).state(Escrow), seller, steps
    )


async def _advance_escrow(
    month: Month, escrow: Escrow, seller: Person, steps: str, milestone: int | None = None
) -> Escrow:
    for action in map(Action, steps.split()):
        who = ADA if action in (Action.FUND, Action.APPROVE, Action.DISPUTE) else seller
        terms = ActionTerms("It arrived damaged" if action is Action.DISPUTE else None)
        moved = await month.execute_as(who, ActOnEscrow(escrow.id, action, milestone, terms))
        escrow = moved.state(Escrow)
    return escrow
