"""Spans, as they arrive over OTLP from the examples in both languages."""

import http.server
import threading

import pytest
from agents import call, finish, reply
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from test_examples import run  # noqa: F401


@pytest.fixture
def spans(model, monkeypatch):
    received = []

    class Collector(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            request = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"])))
            received.extend(
                span for resource in request.resource_spans for scope in resource.scope_spans for span in scope.spans
            )
            self.send_response(200)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Collector) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        model.play(replies=[reply(call("read", path="absent-secret")), finish("a secret answer"), {"text": "Title"}])
        yield received
        server.shutdown()


def attributes(span):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in span.attributes}


def test_a_run_its_turns_its_tools_and_a_call_arrive_as_one_trace_with_no_prompt(run, spans):  # noqa: F811
    assert run("telemetry") == "Title\n"
    names = {span.span_id: span.name for span in spans}
    chat, agent = "chat claude-opus-5-5", "invoke_agent surveyor"
    tree = sorted((names.get(span.parent_span_id, ""), span.name) for span in spans)
    assert tree == [
        ("", "survey"),
        (agent, chat),
        (agent, chat),
        (agent, "execute_tool read"),
        ("survey", chat),
        ("survey", agent),
    ]
    last, tool = (next(span for span in reversed(spans) if span.name == name) for name in (chat, "execute_tool read"))
    wanted = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "anthropic",
        "gen_ai.request.model": "claude-opus-5-5",
    }
    assert (attributes(last).items() >= wanted.items(), attributes(last)["gen_ai.usage.input_tokens"] > 0) == (
        True,
        True,
    )
    assert (last.kind, tool.status.code, attributes(tool)["gen_ai.tool.name"]) == (last.SPAN_KIND_CLIENT, 2, "read")
    assert ("secret" in str(spans), "Give this" in str(spans)) == (False, False)


def test_prompts_are_sent_when_asked_for(run, spans, monkeypatch):  # noqa: F811
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    run("telemetry")
    assert all(part in str(spans) for part in ("a secret answer", "absent-secret", "Give this a title."))
