"""Calls, runs and tools as OpenTelemetry spans. It needs `pip install 'thinkfn[otel]'`."""

from __future__ import annotations

from typing import Any

from . import _native

try:
    from opentelemetry import trace
except ImportError as error:
    raise ImportError("thinkfn.otel needs OpenTelemetry\nhint: pip install 'thinkfn[otel]'") from error

__all__ = ["instrument"]


def instrument(tracer_provider: trace.TracerProvider | None = None) -> None:
    """Send spans to this provider from now on, or else to the global one. They are children of your current span."""
    _Span.tracer = trace.get_tracer("thinkfn", _native.VERSION, tracer_provider)
    _native.send_spans_to(_Span)


class _Span:
    """Turns the fields that `tracing` spells with `otel.` into what they stand for."""

    tracer: trace.Tracer

    def __init__(self, name: str, fields: dict[str, Any], parent: _Span | None) -> None:
        kind = trace.SpanKind.CLIENT if fields.pop("otel.kind", None) == "client" else trace.SpanKind.INTERNAL
        context = trace.set_span_in_context(parent.span) if parent else None
        self.span: trace.Span = self.tracer.start_span(fields.pop("otel.name", name), context, kind, fields)

    def record(self, fields: dict[str, Any]) -> None:
        if name := fields.pop("otel.name", None):
            self.span.update_name(name)
        if fields.pop("otel.status_code", None):
            self.span.set_status(trace.StatusCode.ERROR)
        self.span.set_attributes(fields)

    def end(self) -> None:
        self.span.end()
