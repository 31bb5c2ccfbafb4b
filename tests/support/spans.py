"""Spans as OTLP's JSON gives them, and a service that exports them."""

import base64
import contextlib
import json
import threading
import urllib.error
import urllib.request

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.servers import Server
from tests.support.waiting import free_port

CALLER = 0
ROOT = 1


def span(number, attributes=None, *, parent=ROOT, times=None, scope="app", **fields):
    """`number` is its id, and by default also its place in time."""
    start, end = times or (number * 10, number * 10 + 5)
    return {"number": number, "parent": parent, "attributes": attributes or {}, "scope": scope} | {
        "fields": {"name": "span", "startTimeUnixNano": str(start), "endTimeUnixNano": str(end), **fields}
    }


def root(attributes=None):
    return span(ROOT, attributes, parent=CALLER, times=(1, 10**9), kind=2)


def chat(number, finish="stop", *, asks=(), text=None, more=None, **options):
    """`asks` has the `(name, arguments)` of each tool that the model asks for."""
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.response.model": "m-1",
        "gen_ai.response.finish_reasons": ["tool_calls" if asks else finish],
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.output_tokens": 10,
    }
    parts = [{"type": "tool_call", "name": name, "arguments": arguments} for name, arguments in asks]
    parts += [{"type": "text", "content": text}] if text else []
    if parts:
        attributes["gen_ai.output.messages"] = json.dumps([{"role": "assistant", "parts": parts}])
    return span(number, attributes | (more or {}), **options)


def tool(number, name, arguments=None, *, more=None, **options):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    if arguments is not None:
        attributes["gen_ai.tool.call.arguments"] = json.dumps(arguments)
    return span(number, attributes | (more or {}), **options)


def calling(name, arguments=None):
    """The whole trace of a turn with one call."""
    return [root(), chat(2, "tool_calls"), tool(3, name, arguments or {}), chat(4)]


def _value(value):
    match value:
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case list():
            return {"arrayValue": {"values": [_value(item) for item in value]}}
        case dict():
            return {"kvlistValue": {"values": pairs(value)}}
    return {"stringValue": value}


def pairs(attributes):
    return [{"key": key, "value": _value(value)} for key, value in attributes.items()]


def raised(kind, message="it broke"):
    return [{"name": "exception", "attributes": pairs({"exception.type": kind, "exception.message": message})}]


def export_request(traceparent, spans, spell=str.upper):
    _, trace_id, caller_id, _ = traceparent.split("-")
    groups = []
    for each in spans:
        ids = {
            "traceId": trace_id,
            "spanId": f"{each['number']:016x}",
            "parentSpanId": f"{each['parent']:016x}" if each["parent"] else caller_id,
        }
        spelled = {key: spell(value) for key, value in ids.items()}
        body = spelled | {"attributes": pairs(each["attributes"])} | each["fields"]
        groups.append({"scope": {"name": each["scope"]}, "spans": [body]})
    return {"resourceSpans": [{"scopeSpans": groups}]}


def as_json(traceparent, spans):
    return json.dumps(export_request(traceparent, spans)).encode()


def as_protobuf(traceparent, spans):
    request = export_request(traceparent, spans, spell=lambda text: base64.b64encode(bytes.fromhex(text)).decode())
    return ParseDict(request, ExportTraceServiceRequest()).SerializeToString()


def post(address, body, headers=None, *, path="/v1/traces", method="POST"):
    """The reply's status, content type and body."""
    headers = {"Content-Type": "application/json", **(headers or {})}
    request = urllib.request.Request(f"http://{address}{path}", body, headers, method=method)
    try:
        response = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.headers.get_content_type(), response.read()


class TracedService:
    """An agent behind HTTP. `script` takes its input and a function that exports spans, and returns its reply."""

    def __init__(self):
        self.address = f"127.0.0.1:{free_port()}"
        self.headers = {}
        self.script = None
        self.server = Server(self._answer)

    def _answer(self, request):
        def export(*spans, after=None):
            """With `after`, they are sent that many seconds later, as a batch is."""
            body = as_json(request.headers["traceparent"], spans)

            def send():
                with contextlib.suppress(OSError):  # The run may have ended.
                    post(self.address, body, self.headers)

            return send() if after is None else threading.Timer(after, send).start()

        return self.script(request.json["input"], export)

    def exports(self, *spans, reply=None):
        """Answer every input alike, and export these spans just after."""

        def script(text, export):
            export(*spans, after=0.01)
            return reply or {"output": "done"}

        self.script = script

    def target(self, *, keys=None, **traces):
        traces = {"listen": self.address, "wait_seconds": 30, "settle_seconds": 0, **traces}
        return {"type": "http", "url": self.server.url, "traces": traces, **(keys or {})}
