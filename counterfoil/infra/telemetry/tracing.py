"""Manual spans. Automatic instrumentation would export URLs, SQL and error messages."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

lazy from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
lazy from opentelemetry.sdk.resources import OTELResourceDetector, Resource
lazy from opentelemetry.sdk.trace import TracerProvider
lazy from opentelemetry.sdk.trace.export import BatchSpanProcessor
lazy from opentelemetry.trace import Span, SpanKind, StatusCode, Tracer

from counterfoil.infra.telemetry.metrics import OUTSIDE_CALLS

tracer: Tracer | None = None
"""None unless traces are exported. OpenTelemetry is optional, and is imported only then."""


def start_exporting(endpoint: str) -> None:
    """Set the global `tracer` to one that exports spans to the OTLP/HTTP `endpoint`."""
    global tracer
    resource = Resource.create({"service.name": "counterfoil"})
    provider = TracerProvider(resource=resource.merge(OTELResourceDetector().detect()))
    exporter = OTLPSpanExporter(f"{endpoint.rstrip('/')}/v1/traces")
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("counterfoil")


def mark_span_failed(span: Span, error_type: str) -> None:
    """Set the status of `span` to error, with the attribute `error.type`."""
    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR)


@contextmanager
def trace_external_call(service: str, position: int | None = None) -> Iterator[None]:
    """Count and trace a call to the external `service`, for the record at `position` if given."""
    with _open_client_span(tracer, service, position) if tracer else nullcontext():
        try:
            yield
        except Exception:
            OUTSIDE_CALLS.add(service, "failed")
            raise
        OUTSIDE_CALLS.add(service, "ok")


@contextmanager
def _open_client_span(tracer: Tracer, service: str, position: int | None) -> Iterator[None]:
    attributes = {"counterfoil.position": position} if position else {}
    span = tracer.start_span(f"call {service}", kind=SpanKind.CLIENT, attributes=attributes)
    try:
        yield
    except BaseException as error:
        mark_span_failed(span, type(error).__name__)
        raise
    finally:
        span.end()
