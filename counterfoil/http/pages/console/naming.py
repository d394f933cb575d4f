"""Resolves ids to labelled links, with one API call."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from counterfoil.http.pages.visit import PageContext

_UUID_PREFIX = re.compile(r"[0-9a-f]{8}-(?:[0-9a-f]{4}-){3}[0-9a-f]{2}(?=[0-9a-f]{10})")


class Link(Struct, frozen=True):
    kind: str
    label: str
    href: str


def build_link(context: PageContext, subject: Mapping[str, str]) -> Link:
    """Link to the page of `subject`, or to its event history if its type has no page."""
    subject_type, subject_id = subject["kind"], subject["id"]
    label = _UUID_PREFIX.sub("…", subject.get("name") or f"{subject_type} {subject_id}")
    path = context.paths_by_subject_type.get(subject_type, "/admin/events")
    return Link(subject_type, label, f"{path}/{subject_id}")


async def fetch_links(
    context: PageContext, rows: Iterable[Mapping[str, Any]], *fields: str
) -> dict[str, Link]:
    """Return a link for each id in the `fields` of `rows`, keyed by id."""
    ids = {row[field] for row in rows for field in fields if row.get(field)}
    subjects = await context.fetch_data("/admin/names", ids=",".join(ids)) if ids else []
    return {subject["id"]: build_link(context, subject) for subject in subjects}
