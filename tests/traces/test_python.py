"""A `python` target with `traces`, on OpenTelemetry's own SDK and exporter."""

import re
import venv

import pytest
import yaml

from tests.support.needs import ROOT
from tests.support.rig import RIG
from tests.support.shop import PYTHON
from tests.support.spans import calling
from tests.support.waiting import free_port

# Only a flush sends a span.
NO_BATCHES = {"OTEL_BSP_SCHEDULE_DELAY": "3600000"}
AGENT = """
    import asyncio, threading
    from opentelemetry import trace
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    span = trace.get_tracer("app").start_as_current_span

    def plain(text):
        with span("tool", attributes={"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": text}):
            pass
        with span("model", attributes={"gen_ai.operation.name": "chat"}):
            return "done"

    async def awaited(text):
        await asyncio.sleep(0.01)
        return plain(text)

    def hangs(text):
        with span("agent"):
            plain(text)
            threading.Event().wait()
"""


@pytest.fixture
def target(workspace, shop):
    """The `shop` fixture is for its interpreter, which has the exporter."""
    workspace.write("config/app.py", AGENT)
    address = f"127.0.0.1:{free_port()}"
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{address}", "OTEL_EXPORTER_OTLP_COMPRESSION": "gzip", **NO_BATCHES}
    env["OTEL_EXPORTER_OTLP_TRACES_HEADERS"] = "Authorization=Bearer%20the-token"
    traces = {"listen": address, "token": "the-token"}
    return {"type": "python", "python": str(PYTHON), "env": env, "traces": traces, "concurrency": 1}


@pytest.mark.parametrize("sharing", [{}, {"trials_per_process": 4, "concurrency": 4}], ids=["alone", "shared"])
@pytest.mark.parametrize("function", ["plain", "awaited"])
def test_each_turn_runs_in_its_own_trace_and_is_flushed(workspace, target, function, sharing):
    workspace.configure(target | {"object": f"app:{function}"} | sharing)
    workspace.suite([{"name": f"c{n}", "input": [f"a{n}", f"b{n}"], "expected_tool_calls": f"b{n}"} for n in range(6)])

    cases = workspace.run().cases

    for n in range(6):
        calls = [[call["name"] for call in turn["tool_calls"]] for turn in cases[f"c{n}"]["turns"]]
        assert (cases[f"c{n}"]["status"], calls) == ("pass", [[f"a{n}"], [f"b{n}"]])


def test_the_spans_of_a_function_that_hangs_are_sent_before_it_is_killed(workspace, target):
    workspace.configure(target | {"object": "app:hangs"})
    workspace.suite([{"input": "delete", "forbidden_tool_calls": ["delete"], "timeout_seconds": 1}])

    result = workspace.run().only

    assert (result["status"], result["reason"]) == (
        "fail",
        "delete is forbidden, and was requested; then: timed out after 1 s",
    )


def test_in_an_interpreter_without_opentelemetry_the_calls_are_not_visible(workspace):
    venv.create(workspace.folder / "bare", symlinks=True)
    workspace.write("config/app.py", "def answer(text): return 'done'")
    traces = {"listen": free_port(), "wait_seconds": 0.1}
    workspace.configure({"type": "python", "object": "app:answer", "python": "../bare/bin/python", "traces": traces})
    workspace.suite([{"input": "go", "forbidden_tool_calls": ["delete"]}])

    result = workspace.run().only

    assert result["status"] == "error" and "no span of the trace came" in result["reason"]


def snippets(language, address):
    page = (ROOT / "docs/traces.md").read_text().replace("127.0.0.1:4318", address)
    return re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)


def test_the_docs_function_works(workspace, shop):
    address = f"127.0.0.1:{free_port()}"
    target = yaml.safe_load(snippets("yaml", address)[1])["support"]
    target["env"] |= shop.env | NO_BATCHES | {"PYTHONPATH": str(RIG)}
    workspace.write("config/support.py", snippets("python", address)[0])
    workspace.write("config/my_app.py", "from shop.on_pydantic_ai import agent")
    workspace.configure(target | {"python": str(PYTHON)})
    lookup = {"name": "get_order", "arguments": {"order_id": 1042}}
    workspace.suite([{"input": "Ask the specialist: Where is order 1042?", "expected_tool_calls": [lookup]}])

    assert workspace.run().only["status"] == "pass"


def test_the_docs_service_works(workspace, service):
    config = snippets("yaml", service.address)[0].replace("http://127.0.0.1:8000", service.server.url)
    workspace.write("config/evald.yaml", config)
    workspace.suite([{"input": "go", "expected_tool_calls": ["t"]}], target="support")
    service.exports(*calling("t"))

    assert workspace.run().only["status"] == "pass"
