"""A span for each request. It needs the extra `otel`."""

from typing import Any

from falcon import HTTP_METHODS
from falcon.asgi import Request, Response
from opentelemetry import context, trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from counterfoil.infra.telemetry import logs, tracing

_extract_trace_context = TraceContextTextMapPropagator().extract


class TracingMiddleware:
    def __init__(self, tracer: trace.Tracer) -> None:
        self._tracer = tracer

    async def process_request(self, request: Request, _: Response) -> None:
        """Start a server span under the `traceparent` header, and make it current."""
        parent = _extract_trace_context(
            {"traceparent": request.get_header("traceparent", default="")}
        )
        span = self._tracer.start_span("request", parent, trace.SpanKind.SERVER)
        request.context.traced = span, context.attach(trace.set_span_in_context(span))

    async def process_response(self, request: Request, response: Response, *_: Any) -> None:
        """Name and end the request's span, marking it failed on a 5xx status."""
        if not (traced := request.context.get("traced")):
            return  # Earlier middleware rejected the request.
        span, token = traced
        context.detach(token)
        method = request.method if request.method in HTTP_METHODS else "_OTHER"
        route, status = request.uri_template or "", response.status_code
        span.update_name(f"{method} {route}".strip())
        span.set_attributes(
            {
                "http.request.method": method,
                "http.route": route,
                "http.response.status_code": status,
                "counterfoil.request_id": logs.request.get()[0] or "",
            }
        )
        if status >= 500:
            tracing.mark_span_failed(span, str(status))
        span.end()
