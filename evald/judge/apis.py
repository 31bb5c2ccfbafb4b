"""One request to the judge's model and its reply, as OpenAI's two APIs write them."""

import json
from abc import ABC, abstractmethod
from typing import Any

from evald.errors import Transient
from evald.formats.openai_chat import first_choice
from evald.formats.openai_responses import response_steps
from evald.formats.shapes import WrongShape, as_text, content_text, mapping
from evald.formats.steps import End, Failure, Stop, Text
from evald.formats.usage import usage_of
from evald.judge.config import JudgeConfig
from evald.records.transcript import Usage
from evald.transport.model_advice import CHAT_PATH, RESPONSES_PATH

# A system message and a user message, each with its `role` and `content`.
Messages = list[dict[str, str]]
Json = dict[str, Any]

CUT_OFF = ("length", "error", "abort")
ONLY_THOUGHTS_HINT = "(try the judge's `structured_output: false`)"


class Unreadable(Exception):
    """The judge's reply holds no decision that can be trusted. `raw` is what it said."""

    def __init__(self, problem: str, raw: str) -> None:
        super().__init__(problem)
        self.raw = raw


def temperature_of(config: JudgeConfig) -> Json:
    """The `temperature` of a request. Reasoning models refuse it, so it is sent only if it is set."""
    return {} if config.temperature is None else {"temperature": config.temperature}


class JudgeApi(ABC):
    """One value of the judge's `api`."""

    # What its replies are called, in an error.
    reply_name: str

    @abstractmethod
    def path(self, model: str) -> str:
        """Where requests go, under the server's URL."""

    def headers(self, api_key: str | None) -> dict[str, str] | None:
        """The headers that carry the key, if it isn't sent as a bearer token."""
        return None

    @abstractmethod
    def body(self, config: JudgeConfig, messages: Messages, schema: Json | None) -> Json:
        """A request, before the user's `options`. With a `schema`, it asks for JSON as `structured_output` says."""

    @abstractmethod
    def text_in(self, reply: Any) -> str:
        """What a reply says. Raises WrongShape, or Unreadable if it is refused or cut off."""

    def whole_text(self, reply: Any) -> str:
        """What a reply says, with any thoughts that are part of its text. Raises Unreadable unless it is whole."""
        try:
            return self.text_in(reply)
        except WrongShape as error:
            raise Unreadable(f"it isn't {self.reply_name}: {error}", json.dumps(reply)) from None

    def usage(self, reply: Json) -> Usage | None:
        """The tokens that a reply reports. Raises WrongShape."""
        return usage_of(reply.get("usage"))


class ChatApi(JudgeApi):
    """Chat Completions."""

    reply_name = "a chat completion"

    def path(self, model: str) -> str:
        return CHAT_PATH

    def body(self, config: JudgeConfig, messages: Messages, schema: Json | None) -> Json:
        body: Json = {"model": config.model, "messages": messages, **temperature_of(config)}
        if schema:
            body["response_format"] = {"type": config.structured_output}
        if schema and config.structured_output == "json_schema":
            body["response_format"]["json_schema"] = {"name": "verdict", "strict": True, "schema": schema}
        return body

    def text_in(self, reply: Any) -> str:
        choice = first_choice(reply)
        message = choice["message"]
        raw = content_text(message.get("content") or message.get("refusal"))
        if message.get("refusal") or choice.get("finish_reason") == "content_filter":
            raise Unreadable("it refused", raw)
        if choice.get("finish_reason") in CUT_OFF:
            raise Unreadable("it was cut off", raw)
        if not raw.strip() and (thoughts := as_text(message.get("reasoning_content") or message.get("reasoning"))):
            # A verdict among thoughts may be a draft. Some servers put it there when they enforce a schema.
            raise Unreadable(f"it wrote only `reasoning_content` {ONLY_THOUGHTS_HINT}", thoughts)
        return raw


class ResponsesApi(JudgeApi):
    """Responses."""

    reply_name = "a response"

    def path(self, model: str) -> str:
        return RESPONSES_PATH

    def body(self, config: JudgeConfig, messages: Messages, schema: Json | None) -> Json:
        # The rules aren't sent as `instructions`, because JSON mode looks for the word "JSON" in `input` alone.
        body: Json = {"model": config.model, "input": messages, **temperature_of(config)}
        if schema:
            body["text"] = {"format": {"type": config.structured_output}}
        if schema and config.structured_output == "json_schema":
            body["text"]["format"] |= {"name": "verdict", "strict": True, "schema": schema}
        return body

    def text_in(self, reply: Any) -> str:
        steps = list(response_steps(mapping(reply, "the reply")))
        texts = [step for step in steps if isinstance(step, Text) and not step.is_commentary]
        raw = "".join(text.text for text in texts)
        for step in steps:
            if isinstance(step, Failure) and isinstance(step.error, Transient):
                raise step.error
            if isinstance(step, Failure | Stop):
                raise Unreadable("it was cut off", raw)
            if isinstance(step, End) or (isinstance(step, Text) and step.is_refusal):
                raise Unreadable("it refused", raw)
        return raw


CHAT = ChatApi()
