"""Decodes an OTLP export request, from protobuf or from JSON."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1 import trace_pb2

from evald.formats.shapes import WrongShape, mapping, mappings, optional_mapping, optional_text, text
from evald.redact import preview
from evald.transport.replies import load_json

Attributes = dict[str, Any]

# The specification wants JSON to give the numbers. Protobuf's own encoder writes the names.
STATUS_ERROR = (2, "STATUS_CODE_ERROR")
STATUS_OK = (1, "STATUS_CODE_OK")
KIND_CLIENT = (3, "SPAN_KIND_CLIENT")


@dataclass(frozen=True, slots=True, kw_only=True)
class RawSpan:
    """A span as it was sent. Ids are in lower-case hex, and times in nanoseconds."""

    id: str
    parent_id: str
    name: str
    # The instrumentation that made it.
    scope: str
    is_client: bool
    start: int
    end: int
    status: Any
    status_message: str
    attributes: Attributes
    # The attributes of each `exception` event.
    exceptions: list[Attributes]

    def first(self, *keys: str) -> Any:
        """The value of the first of these attributes that it has."""
        return next((self.attributes[key] for key in keys if self.attributes.get(key) not in (None, "")), None)

    def text(self, *keys: str) -> str | None:
        """The same, as text."""
        value = self.first(*keys)
        return None if value is None else str(value)

    @property
    def error(self) -> str | None:
        """What went wrong in it, if it is marked as failed."""
        if self.status not in STATUS_ERROR and not self.first("error.type"):
            return None
        messages = [each.get("exception.message") for each in reversed(self.exceptions)]
        return str(next(filter(None, [*messages, self.status_message, self.first("error.type")]), "it failed"))


# A span's trace id, and a function that decodes the span. Those of other traces are never decoded.
Exported = tuple[str, Callable[[], RawSpan]]


def _protobuf_value(value: AnyValue) -> Any:
    match value.WhichOneof("value"):
        case "array_value":
            return [_protobuf_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _protobuf_attributes(value.kvlist_value.values)
        case "string_value" | "bool_value" | "int_value" | "double_value" as kind:
            return getattr(value, kind)
    return None


def _protobuf_attributes(pairs: Iterable[KeyValue]) -> Attributes:
    return {pair.key: _protobuf_value(pair.value) for pair in pairs}


def _protobuf_span(span: trace_pb2.Span, scope: str) -> RawSpan:
    if len(span.span_id) != 8:
        raise WrongShape("a `span_id` should have 8 bytes")
    return RawSpan(
        id=span.span_id.hex(),
        parent_id=span.parent_span_id.hex(),
        name=span.name,
        scope=scope,
        is_client=span.kind in KIND_CLIENT,
        start=span.start_time_unix_nano,
        end=span.end_time_unix_nano,
        status=span.status.code,
        status_message=span.status.message,
        attributes=_protobuf_attributes(span.attributes),
        exceptions=[_protobuf_attributes(event.attributes) for event in span.events if event.name == "exception"],
    )


def protobuf_spans(body: bytes) -> Iterator[Exported]:
    """The spans of a request in protobuf. Raises WrongShape."""
    try:
        request = ExportTraceServiceRequest.FromString(body)
    except DecodeError:
        raise WrongShape("it isn't an ExportTraceServiceRequest in protobuf") from None
    for resource in request.resource_spans:
        for group in resource.scope_spans:
            for span in group.spans:
                yield span.trace_id.hex(), partial(_protobuf_span, span, group.scope.name)


def _integer(value: Any) -> int:
    """JSON may give a 64-bit number as text."""
    try:
        return int(value or 0)
    except (TypeError, ValueError, OverflowError):
        raise WrongShape(f"{preview(value)} should be a whole number") from None


def _json_value(holder: Any) -> Any:
    value = optional_mapping(holder, "an attribute's value")
    if "arrayValue" in value:
        items = optional_mapping(value["arrayValue"], "`arrayValue`").get("values")
        return [_json_value(item) for item in mappings(items, "`values`")]
    if "kvlistValue" in value:
        return _json_attributes(optional_mapping(value["kvlistValue"], "`kvlistValue`").get("values"))
    if "intValue" in value:
        return _integer(value["intValue"])
    return next((value[key] for key in ("stringValue", "boolValue", "doubleValue") if key in value), None)


def _json_attributes(pairs: Any) -> Attributes:
    return {str(pair.get("key")): _json_value(pair.get("value")) for pair in mappings(pairs, "`attributes`")}


def _hex_id(span: dict[str, Any], key: str, *, digits: int) -> str:
    value = text(span.get(key), f"`{key}`").lower()
    if len(value) != digits or value.strip("0123456789abcdef"):
        raise WrongShape(f"`{key}` should be {digits} hex digits, not {preview(span[key])}")
    return value


def _json_span(span: dict[str, Any], scope: str) -> RawSpan:
    status = optional_mapping(span.get("status"), "`status`")
    events = mappings(span.get("events"), "`events`")
    return RawSpan(
        id=_hex_id(span, "spanId", digits=16),
        parent_id=_hex_id(span, "parentSpanId", digits=16) if span.get("parentSpanId") else "",
        name=optional_text(span.get("name"), "a span's `name`") or "",
        scope=scope,
        is_client=span.get("kind") in KIND_CLIENT,
        start=_integer(span.get("startTimeUnixNano")),
        end=_integer(span.get("endTimeUnixNano")),
        status=status.get("code"),
        status_message=optional_text(status.get("message"), "a status's `message`") or "",
        attributes=_json_attributes(span.get("attributes")),
        exceptions=[_json_attributes(event.get("attributes")) for event in events if event.get("name") == "exception"],
    )


def json_spans(body: bytes) -> Iterator[Exported]:
    """The spans of a request in JSON. Raises WrongShape."""
    try:
        request = load_json(body.decode("utf-8-sig") or "{}")
    except ValueError as error:
        raise WrongShape(f"it isn't JSON: {error}") from None
    for resource in mappings(mapping(request, "the request").get("resourceSpans"), "`resourceSpans`"):
        for group in mappings(resource.get("scopeSpans"), "`scopeSpans`"):
            scope = str(optional_mapping(group.get("scope"), "`scope`").get("name"))
            for span in mappings(group.get("spans"), "`spans`"):
                yield _hex_id(span, "traceId", digits=32), partial(_json_span, span, scope)
