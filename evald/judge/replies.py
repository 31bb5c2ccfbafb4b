"""Reads the judge's reply."""

import json
import re
from typing import Any, NamedTuple

from evald.formats.openai_chat import first_choice, message_text
from evald.formats.shapes import WrongShape, as_text, is_number
from evald.judge.prompt import Question, tool_evidence
from evald.records.transcript import Transcript
from evald.redact import preview
from evald.transport.replies import load_json

# Some chat templates put the opening tag in the prompt, so the reply has the closing one alone.
THINKING = re.compile(r"\A(?![{`]).*?</think(?:ing)?>", re.DOTALL)
CODE_FENCE = re.compile(r"^```(?:json)?[ \t]*\n?(.*?)```[ \t\r]*$", re.DOTALL | re.MULTILINE | re.IGNORECASE)
MAX_FENCES = 20


class Unreadable(Exception):
    """The judge's reply holds no decision that can be trusted. `raw` is what it said."""

    def __init__(self, problem: str, raw: str) -> None:
        super().__init__(problem)
        self.raw = raw


class JudgeAnswer(NamedTuple):
    """The judge's decision, which is pass or fail or a score, and its reason."""

    value: bool | float
    reason: str


def _without_spaces(text: str) -> str:
    return "".join(text.split())


def _json_in(raw: str, transcript: Transcript) -> Any:
    """Bare JSON amid prose isn't looked for, and neither is a draft in thoughts that never end."""
    text = THINKING.sub("", raw.strip(), count=1).strip()
    may_be_fenced = not text.startswith(("{", "<think")) and text.count("```") <= MAX_FENCES
    fenced = CODE_FENCE.findall(text) if may_be_fenced else []
    if len(fenced) != 1:
        return load_json(text)
    # A judge that writes prose may be quoting a verdict that the agent wrote for itself.
    has_prose = bool(CODE_FENCE.sub("", text).strip())
    if has_prose and _without_spaces(fenced[0]) in _without_spaces(transcript.output + tool_evidence(transcript)):
        raise Unreadable("its only JSON is a quote from the agent", raw)
    return load_json(fenced[0])


def read_answer(question: Question, reply: Any) -> JudgeAnswer:
    """Read a chat completion as the answer to the question. Raises Unreadable."""
    try:
        choice = first_choice(reply)
    except WrongShape as error:
        raise Unreadable(f"it isn't a chat completion: {error}", json.dumps(reply)) from None
    raw = message_text(choice["message"])
    if choice["message"].get("refusal") or choice.get("finish_reason") == "content_filter":
        raise Unreadable("it refused", raw)
    if choice.get("finish_reason") == "length":
        raise Unreadable("it was cut off", raw)
    try:
        answer = _json_in(raw, question.transcript)
    except ValueError:
        raise Unreadable("it isn't JSON", raw) from None
    if not isinstance(answer, dict) or question.field not in answer:
        raise Unreadable(f"it has no `{question.field}`", raw)
    value = answer[question.field]
    if question.threshold is None and not isinstance(value, bool):
        raise Unreadable(f"`passed` is {preview(value)}, not true or false", raw)
    if question.threshold is not None and not (is_number(value) and 1 <= value <= 10):
        raise Unreadable(f"`score` is {preview(value)}, not a number from 1 to 10", raw)
    return JudgeAnswer(value, as_text(answer.get("reason")))
