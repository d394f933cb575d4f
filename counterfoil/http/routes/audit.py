"""Public log monitoring: checkpoints and consistency proofs."""

from typing import Annotated

from msgspec import Meta, field

from counterfoil.commands.write_path.unit_of_work import Input
from counterfoil.http.access import ANYONE
from counterfoil.http.call import RequestContext
from counterfoil.http.routing import Document, Routes
from counterfoil.infra.sealing.proofs import Proofs
from counterfoil.views.base import View

routes = Routes("Audit")

Size = Annotated[int, Meta(ge=1)]


class Sizes(Input):
    old_size: Size = field(name="from")
    size: Size = field(name="to")


class Consistency(View):
    old_size: int = field(name="from")
    size: int = field(name="to")
    proof: list[bytes]


@routes("GET /audit/checkpoint", ANYONE)
async def get_checkpoint(call: RequestContext, *, proofs: Proofs) -> Document:
    """Show the latest checkpoint, as a signed note."""
    note = await proofs.wait_for_checkpoint()
    return Document(note.encode(), "text/plain; charset=utf-8")


@routes("GET /audit/consistency", ANYONE)
async def get_consistency(call: RequestContext, query: Sizes, *, proofs: Proofs) -> Consistency:
    """Prove that the log at one size extends the log at a smaller one."""
    proof = await proofs.fetch_consistency_proof(query.old_size, query.size)
    return Consistency(query.old_size, query.size, proof)
