"""Reads the judge's reply."""

import re
from itertools import islice
from typing import Any, NamedTuple

from evald.formats.shapes import as_text, is_number
from evald.judge.apis import CHAT, JudgeApi, Unreadable
from evald.judge.prompt import Question, agent_text
from evald.records.transcript import Transcript
from evald.redact import preview
from evald.transport.replies import RepeatedKey, load_json

# Some chat templates put the opening tag in the prompt, so the reply has the closing one alone.
END_OF_THOUGHTS = re.compile(r"</think(?:ing)?>")
CODE_FENCE = re.compile(r"^```(?:json)?[ \t]*\n?(.*?)```[ \t\r]*$", re.DOTALL | re.MULTILINE | re.IGNORECASE)
MAX_FENCES = 20
MAX_TAGS = 20


class JudgeAnswer(NamedTuple):
    """The judge's decision, which is pass or fail or a score, and its reason."""

    value: bool | float
    reason: str


def _without_spaces(text: str) -> str:
    return "".join(text.split())


def _after_thoughts(raw: str) -> str:
    """The text after the tag that ends the judge's thoughts. Those may quote the tag, and so may its reason."""
    text = raw.strip()
    if text.startswith(("{", "`")):
        return text
    for tag in islice(END_OF_THOUGHTS.finditer(text), MAX_TAGS):
        rest = text[tag.end() :].strip()
        is_verdict = rest.startswith("{") and rest.endswith("}") and _is_json(rest)
        outside_fences = CODE_FENCE.sub("", rest) if rest.count("```") <= MAX_FENCES else rest
        if is_verdict or not END_OF_THOUGHTS.search(outside_fences):
            return rest
    return text


def _is_json(text: str) -> bool:
    try:
        load_json(text)
    except ValueError:
        return False
    return True


def _json_in(raw: str, transcript: Transcript) -> Any:
    """Bare JSON amid prose isn't looked for, and neither is a draft in thoughts that never end."""
    text = _after_thoughts(raw)
    may_be_fenced = not text.startswith(("{", "<think")) and text.count("```") <= MAX_FENCES
    fenced = CODE_FENCE.findall(text) if may_be_fenced else []
    if len(fenced) != 1:
        return load_json(text, unique_keys=True)
    # A judge that writes prose may be quoting a verdict that the agent wrote for itself.
    has_prose = bool(CODE_FENCE.sub("", text).strip())
    if has_prose and _without_spaces(fenced[0]) in _without_spaces(agent_text(transcript)):
        raise Unreadable("its only JSON is a quote from the agent", raw)
    return load_json(fenced[0], unique_keys=True)


def read_text(reply: Any, api: JudgeApi = CHAT) -> str:
    """Read a reply as plain text, without its thoughts. Raises Unreadable."""
    raw = api.whole_text(reply)
    text = _after_thoughts(raw)
    if not text or text.startswith("<think"):
        raise Unreadable("it says nothing", raw)
    return text


def read_answer(question: Question, reply: Any, api: JudgeApi = CHAT) -> JudgeAnswer:
    """Read a reply as the answer to the question. Raises Unreadable."""
    raw = api.whole_text(reply)
    try:
        answer = _json_in(raw, question.transcript)
    except RepeatedKey as error:
        raise Unreadable(str(error), raw) from None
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
