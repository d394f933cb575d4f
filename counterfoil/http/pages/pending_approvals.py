"""Pending approvals, for the pages whose forms could request the same action again."""

from typing import Any

from counterfoil.commands.fields import is_uuid
from counterfoil.domain.user import ADMINS
from counterfoil.http.pages.visit import PageContext

_NON_SUBJECT_FIELDS = ("name", "keyId", "reason")


def get_subject_id(approval: dict[str, Any]) -> str | None:
    """Return the id of the subject that `approval` acts on, which is the first in its request."""
    request = approval["request"]
    values = [
        request.get("original", {}).get("id"),
        *(value for name, value in request.items() if name not in _NON_SUBJECT_FIELDS),
    ]
    return next(
        (value.lower() for value in values if isinstance(value, str) and is_uuid(value)), None
    )


async def list_pending_approvals(
    context: PageContext, action_prefix: str = "", *, subject_id: str | None = None
) -> list[dict[str, Any]]:
    """Return pending approvals that match `action_prefix`, or [] for a non-administrator."""
    if context.user is None or context.user.role not in ADMINS:
        return []
    return [
        approval
        async for approval in context.iterate_rows("/admin/approvals", status="PENDING")
        if approval["action"].startswith(action_prefix)
        and subject_id in (None, get_subject_id(approval))
    ]
