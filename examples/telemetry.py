"""Sends the spans of a run and a call to the collector at OTEL_EXPORTER_OTLP_ENDPOINT, or on this machine."""

import thinkfn
import thinkfn.otel
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
thinkfn.otel.instrument(provider)

with provider.get_tracer("example").start_as_current_span("survey"):
    folder = thinkfn.Agent("surveyor", workdir=".").call("Say what this folder holds.")
    print(thinkfn.call("Give this a title.", {"text": folder}))
provider.shutdown()
