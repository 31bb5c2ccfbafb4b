"""The `http` target."""

import asyncio
from contextlib import suppress
from typing import Annotated, Any, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, field_validator, model_validator

from evald.errors import NoVerdict
from evald.fields import Headers, InvalidValue
from evald.formats import FORMATS, reading_of
from evald.formats.builder import Reading
from evald.formats.extract import Extract
from evald.formats.extraction import extract_reading
from evald.formats.shapes import as_text
from evald.records.transcript import PendingTurn, Transcript
from evald.targets.auth import TargetWithAuth
from evald.targets.base import FormatName, TargetRequest
from evald.targets.identity import same_server
from evald.targets.templates import PLACEHOLDER, check_placeholders, fill_body, fill_header, fill_url
from evald.targets.traceable import TraceableTarget
from evald.transport.streams import ReplyParser

Template = AfterValidator(check_placeholders)


def _messages(turn: PendingTurn) -> list[dict[str, str]]:
    """The conversation so far, for a service that keeps none."""
    messages = []
    for earlier in turn.earlier:
        messages.append({"role": "user", "content": earlier.input or ""})
        messages.append({"role": "assistant", "content": "\n\n".join(filter(None, earlier.shown_texts))})
    return [*messages, {"role": "user", "content": turn.input}]


class HttpTarget(TraceableTarget, TargetWithAuth):
    """Any service that answers a POST with JSON, or with a stream of events or lines."""

    url: Annotated[str, Template]
    """Where each input is posted. Its path and query may hold placeholders, such as `{{session_id}}`."""
    headers: Annotated[Headers, Template] = Field(default_factory=dict)
    """Headers of each request. They may hold placeholders."""
    format: FormatName = "evald"
    """The format of the replies."""
    extract: Extract | None = None
    """Where the answer and the calls are, in replies of the service's own shape. It takes the place of `format`."""
    body: Annotated[Any, Template] = None
    """The JSON to post, with placeholders such as `{{input}}`. Default: `{input, case, session_id, context}`."""

    @field_validator("url")
    @classmethod
    def _has_a_fixed_host(cls, url: str) -> str:
        if "://" in url and "{{" in urlsplit(url).netloc:
            raise InvalidValue("has a placeholder in its host", "Use placeholders in the path and the query only.")
        return url

    @model_validator(mode="after")
    def _has_one_way_to_read(self) -> Self:
        if self.extract and self.format != "evald":
            raise InvalidValue("has both `format` and `extract`", "Keep `format` if the service speaks that format.")
        return self

    async def ask(self, request: TargetRequest) -> Transcript:
        return self.read(await self.fetch(request), request.turn)

    async def fetch(self, request: TargetRequest) -> Any:
        """Send one turn, and return the reply unread: parsed JSON, or an EventStream, which may have broken off."""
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
        body = default_body if self.body is None else fill_body(self.body, values)
        return await self._post(request, fill_url(self.url, values), body, headers)

    async def _post(self, request: TargetRequest, url: str, body: Any, headers: dict[str, str]) -> Any:
        parser = ReplyParser()
        try:
            await self.with_token(
                request, lambda token: request.http.post_json(url, body, headers=headers | token, on_chunk=parser.feed)
            )
        except NoVerdict as fault:
            return parser.reply(fault)
        except asyncio.CancelledError:
            # The time is up, and a forbidden call among the events so far still fails the trial.
            with suppress(NoVerdict):
                self.read(parser.reply(NoVerdict("the time is up")), request.turn)
            raise
        return parser.reply()

    def reading(self, reply: Any, turn: PendingTurn) -> Reading:
        """What a reply from `fetch` shows by this target's `format` or `extract`, even if it can't be graded."""
        return extract_reading(self.extract, reply, turn) if self.extract else reading_of(self.format, reply, turn)

    def read(self, reply: Any, turn: PendingTurn) -> Transcript:
        """Read a reply from `fetch`. Raises NoVerdict if it can't be graded, and leaves its calls in the turn."""
        return self.reading(reply, turn).for_grading(turn)

    def blind_spots(self) -> tuple[str, ...]:
        """What leaves no sign in its replies, and the cure: one sentence for each."""
        return self.extract.blind_spots() if self.extract else FORMATS[self.format].blind_spots

    def why_turns_arrive_alone(self) -> str | None:
        sent = PLACEHOLDER.findall(as_text([self.url, self.headers, self.body]))
        if self.body is None or not {"session_id", "trial_id", "messages"}.isdisjoint(sent):
            return None
        return "it is sent neither {{session_id}} nor {{messages}}"

    def headers_for(self, url: str) -> dict[str, str]:
        if not same_server(self.url, url):
            return {}
        return {name: value for name, value in self.headers.items() if "{{" not in value}
