"""The `http` target."""

from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator

from evald.fields import Headers, InvalidValue
from evald.formats import read_turn
from evald.formats.shapes import as_text
from evald.records.transcript import PendingTurn, Transcript
from evald.targets.base import FormatName, TargetRequest
from evald.targets.identity import same_server
from evald.targets.templates import PLACEHOLDER, check_placeholders, fill_body, fill_header, fill_url
from evald.targets.traceable import TraceableTarget
from evald.transport.replies import parse_reply

Template = AfterValidator(check_placeholders)


def _messages(turn: PendingTurn) -> list[dict[str, str]]:
    """The conversation so far, for a service that keeps none."""
    messages = []
    for earlier in turn.earlier:
        messages.append({"role": "user", "content": earlier.input or ""})
        messages.append({"role": "assistant", "content": "\n\n".join(filter(None, earlier.shown_texts))})
    return [*messages, {"role": "user", "content": turn.input}]


class HttpTarget(TraceableTarget):
    """Any service that answers a POST with JSON."""

    url: Annotated[str, Template]
    """Where each input is posted. Its path and query may hold placeholders, such as `{{session_id}}`."""
    headers: Annotated[Headers, Template] = Field(default_factory=dict)
    """Headers of each request. They may hold placeholders."""
    format: FormatName = "evald"
    """The format of the replies."""
    body: Annotated[Any, Template] = None
    """The JSON to post, with placeholders such as `{{input}}`. Default: `{input, case, session_id, context}`."""

    @field_validator("url")
    @classmethod
    def _has_a_fixed_host(cls, url: str) -> str:
        if "://" in url and "{{" in urlsplit(url).netloc:
            raise InvalidValue("has a placeholder in its host", "Use placeholders in the path and the query only.")
        return url

    async def ask(self, request: TargetRequest) -> Transcript:
        default_body = {
            "input": request.input,
            "case": request.case,
            "session_id": request.session_id,
            "context": request.context,
        }
        values = default_body | {"trial_id": request.trial_id, "messages": _messages(request.turn)}
        headers = {name: fill_header(value, values) for name, value in self.headers.items()}
        if request.turn.traceparent:
            headers["traceparent"] = request.turn.traceparent
        reply = await request.http.post_json(
            fill_url(self.url, values),
            default_body if self.body is None else fill_body(self.body, values),
            headers=headers,
        )
        return read_turn(self.format, parse_reply(reply), request.turn)

    def why_turns_arrive_alone(self) -> str | None:
        sent = PLACEHOLDER.findall(as_text([self.url, self.headers, self.body]))
        if self.body is None or not {"session_id", "trial_id", "messages"}.isdisjoint(sent):
            return None
        return "it is sent neither {{session_id}} nor {{messages}}"

    def headers_for(self, url: str) -> dict[str, str]:
        if not same_server(self.url, url):
            return {}
        return {name: value for name, value in self.headers.items() if "{{" not in value}
