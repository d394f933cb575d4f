"""Generates the OpenAPI document from the route declarations."""

import inspect
import re
from collections.abc import Sequence
from importlib.metadata import version
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import msgspec

from counterfoil.commands.write_path.idempotency import MAX_KEY_LENGTH
from counterfoil.domain.user import Role
from counterfoil.http import push
from counterfoil.http.approvals import ApprovalView
from counterfoil.http.call import Key
from counterfoil.http.errors import FailureView
from counterfoil.http.paging import Page, PageMeta
from counterfoil.http.routing import Document, Route
from counterfoil.http.streaming import Stream
from counterfoil.http.versions import SUPPORTED

Json = dict[str, Any]


def build_document(routes: Sequence[Route]) -> Json:
    """Return the OpenAPI 3.1 document for `routes`."""
    schema_types = [FailureView, PageMeta, ApprovalView]
    for route in routes:
        schema_types += filter(
            None, (route.shown_body, route.hints.get("query"), _get_data_type(route))
        )
    schemas, components = msgspec.json.schema_components(
        schema_types, ref_template="#/components/schemas/{name}"
    )
    _allow_numeric_decimals(components)
    schemas_by_type = dict(zip(schema_types, schemas, strict=True))
    paths: dict[str, Json] = {}
    for route in routes:
        operation = _build_operation(route, schemas_by_type, components)
        paths.setdefault(route.path, {})[route.method.lower()] = operation
    return {
        "openapi": "3.1.0",
        "info": {"title": "Counterfoil", "version": version("counterfoil")},
        "servers": [{"url": f"/api/{SUPPORTED}"}],
        "paths": paths,
        "components": {
            "schemas": components,
            "securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}},
        },
    }


def _allow_numeric_decimals(schema: object) -> None:
    """Allow numbers for each `Decimal` in `schema`: msgspec decodes them, but lists only string."""
    if isinstance(schema, dict):
        if schema.get("format") == "decimal":
            schema["type"] = ["string", "number"]
        schema = list(schema.values())
    if isinstance(schema, list):
        for subschema in schema:
            _allow_numeric_decimals(subschema)


def _build_operation(route: Route, schemas_by_type: dict[Any, Json], components: Json) -> Json:
    summary, _, description = (inspect.getdoc(route.handler) or "").partition("\n\n")
    operation: Json = {
        "operationId": route.handler.__name__,
        "tags": [route.tag],
        "summary": summary,
        "description": description,
        "security": [] if route.access is None else [{"bearer": sorted(route.access)}],
        "parameters": _build_parameters(route, schemas_by_type, components),
        "responses": {
            str(route.status): {
                "description": "Success",
                "content": _build_success_content(route, schemas_by_type),
            },
            "default": {
                "description": "A refusal",
                "content": _build_json_content(schemas_by_type[FailureView]),
            },
        },
    }
    if route.access and Role.SERVICE in route.access:
        operation["x-key-scope"] = route.keys.scope or "unlimited"
        operation["x-honours-prefix"] = route.keys.honours_prefix
        operation["x-admits-template-keys"] = route.keys.admits_template_keys
    if route.accepts_dry_run and route.status != 200:
        operation["responses"]["200"] = {
            "description": "A dry run",
            "content": _build_success_content(route, schemas_by_type),
        }
    if ApprovalView in _get_return_union_members(route):
        operation["responses"]["202"] = {
            "description": "It waits for a second administrator",
            "content": _build_envelope_content({"data": schemas_by_type[ApprovalView]}),
        }
    content = _build_json_content(schemas_by_type[route.shown_body]) if route.shown_body else {}
    if "upload" in route.hints:
        content["text/csv" if route.shown_body else "*/*"] = {}
    if content:
        operation["requestBody"] = {"required": True, "content": content}
    return operation


def _build_parameters(
    route: Route, schemas_by_type: dict[Any, Json], components: Json
) -> list[Json]:
    def build_parameter(name: str, location: str, required: bool, schema: Json) -> Json:
        style = {"style": "deepObject"} if schema.get("type") == "object" else {}
        return {"name": name, "in": location, "required": required, "schema": schema, **style}

    parameters = [
        build_parameter(
            name,
            "path",
            True,
            msgspec.json.schema(route.hints[name]) | _get_path_parameter_format(name),
        )
        for name in re.findall(r"{(\w+)}", route.path)
    ]
    if query := route.hints.get("query"):
        query_schema = components[schemas_by_type[query]["$ref"].rpartition("/")[2]]
        parameters += [
            build_parameter(name, "query", name in query_schema["required"], schema)
            for name, schema in query_schema["properties"].items()
        ]
    if guard := route.guard:
        schema: Json = {"type": "string", "pattern": guard.header_pattern}
        parameters.append(build_parameter(guard.header_name, "header", True, schema))
    if route.key is not Key.IGNORED:
        schema = {"type": "string", "minLength": 1, "maxLength": MAX_KEY_LENGTH}
        is_required = route.key is Key.REQUIRED and not route.accepts_dry_run
        if route.key is Key.REQUIRED and not is_required:
            schema["description"] = "Required, unless the body has `dryRun`."
        parameters.append(build_parameter("Idempotency-Key", "header", is_required, schema))
    return parameters


def _get_path_parameter_format(name: str) -> Json:
    return {"format": "uuid"} if name.endswith("id") else {}


def _get_return_union_members(route: Route) -> tuple[Any, ...]:
    """Return the members of a union return type, such as `X | ApprovalView`, or else ()."""
    return_type = route.hints["return"]
    return get_args(return_type) if isinstance(return_type, UnionType) else ()


def _get_data_type(route: Route) -> Any:
    """Return the type of the response's `data` field, or None if the response is not JSON."""
    return_type = next(iter(_get_return_union_members(route)), route.hints["return"])
    if get_origin(return_type) is Page:
        return list[get_args(return_type)[0]]  # type: ignore[misc]
    if get_origin(return_type) is Stream:
        return None if get_args(return_type) == (NoneType,) else get_args(return_type)[0]
    return None if return_type in (Document, push.Feed) else return_type


def _build_success_content(route: Route, schemas_by_type: dict[Any, Json]) -> Json:
    if (data_type := _get_data_type(route)) is None:
        return {push.MEDIA_TYPE if route.hints["return"] is push.Feed else "*/*": {}}
    fields = {"data": schemas_by_type[data_type]}
    if get_origin(route.hints["return"]) is Page:
        fields["meta"] = schemas_by_type[PageMeta]
    if get_origin(route.hints["return"]) is Stream:
        return _build_envelope_content(fields) | {"text/csv": {}}
    return _build_envelope_content(fields)


def _build_envelope_content(fields: Json) -> Json:
    fields = {"success": {"const": True}, **fields}
    return _build_json_content({"type": "object", "properties": fields, "required": list(fields)})


def _build_json_content(schema: Json) -> Json:
    return {"application/json": {"schema": schema}}
