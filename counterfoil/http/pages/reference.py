"""The API reference, rendered from the OpenAPI document."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import msgspec

from counterfoil.domain.errors import NotFoundError
from counterfoil.feature_set import FeatureSet
from counterfoil.http.access import ANYONE
from counterfoil.http.catalog import build_openapi_document
from counterfoil.http.openapi import Json
from counterfoil.http.pages.routing import Pages
from counterfoil.http.pages.visit import PageContext

pages = Pages()


@pages("GET /reference", ANYONE)
async def show_contents(context: PageContext, *, features: FeatureSet) -> None:
    await context.render(
        "reference/contents.html",
        api=_load_openapi_document(features),
        subjects=_group_operations_by_subject(features),
    )


@pages("GET /reference/{subject}", ANYONE)
async def show_subject(context: PageContext, subject: str, *, features: FeatureSet) -> None:
    if (operations := _group_operations_by_subject(features).get(subject)) is None:
        raise NotFoundError("the reference has no such subject")
    schemas, visited_names = (
        _load_openapi_document(features)["components"]["schemas"],
        set[str](),
    )
    pending_names = set(_iterate_schema_references(operations))
    while pending_names:
        visited_names |= pending_names
        pending_names = (
            set(_iterate_schema_references([schemas[name] for name in pending_names]))
            - visited_names
        )
    types = {name: schemas[name] for name in sorted(visited_names)}
    await context.render("reference/subject.html", operations=operations, types=types)


@cache
def _load_openapi_document(features: FeatureSet) -> Any:
    return msgspec.json.decode(build_openapi_document(features).content)


@cache
def _group_operations_by_subject(features: FeatureSet) -> dict[str, list[Json]]:
    """Return the operations of each tag, keyed by the tag's URL slug."""
    operations_by_subject: dict[str, list[Json]] = {}
    for path, methods in _load_openapi_document(features)["paths"].items():
        for method, operation in methods.items():
            subject = operation["tags"][0].lower().replace(" ", "-")
            operations_by_subject.setdefault(subject, []).append(
                operation | {"method": method, "path": path}
            )
    return operations_by_subject


def _iterate_schema_references(node: object) -> Iterator[str]:
    """Yield the schema name of every `$ref` nested in `node`."""
    if isinstance(node, dict):
        if "$ref" in node:
            yield node["$ref"].rpartition("/")[2]
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _iterate_schema_references(child)
