"""Finds tool calls that a model wrote as text, because its server didn't parse them."""

import re
from collections.abc import Collection
from itertools import islice
from typing import Any

from evald.formats.calls import ARGUMENT_KEYS, arguments_in, tool_call
from evald.formats.reasoning import without_code
from evald.formats.shapes import json_in
from evald.records.transcript import ToolCall

NAME = r"[A-Za-z_][\w.-]{0,127}"
# DeepSeek writes its markers with a full-width bar and a low block.
BAR = "[|\N{FULLWIDTH VERTICAL LINE}]"
GAP = "[_\N{LOWER ONE EIGHTH BLOCK}]"
# A marker counts only before the start of a call, so that a sentence may name it.
CALL_FOLLOWS = rf"(?=\s{{0,40}}(?:[\[{{]|<[^/]|{NAME}(?:[\[(<\n]|\s?\{{)))"
BODY_FOLLOWS = r"(?=\s{0,40}[{<])"
MARKER = re.compile(
    "|".join(
        (
            # Hermes, Qwen, GLM, Granite, Nemotron and others; Mistral; Llama.
            rf"(?:<\|?(?:\w+:)?(?:tool_?calls?|tool_use|function_calls?)\|?>|\[TOOL_CALLS\]|<\|python_tag\|>){CALL_FOLLOWS}",
            # Llama and Qwen Coder.
            rf"<function={NAME}>{BODY_FOLLOWS}",
            # Anthropic's XML, and DeepSeek's copy of it.
            rf'<(?:\w+:|{BAR}DSML{BAR})?invoke name="{NAME}">{BODY_FOLLOWS}',
            # DeepSeek and Kimi.
            rf"<{BAR}tool{GAP}call{GAP}begin{BAR}>(?=\s?{NAME}[<:])",
            # Harmony.
            rf"\bto=functions\.{NAME}(?=\s?(?:<\||json|code|\{{))",
        )
    ),
    re.IGNORECASE,
)
# Where each syntax has the tool's name, from the marker on.
NAME_AFTER_MARKER = re.compile(
    rf"""["']name["']\s?:\s?["']({NAME})|<function=({NAME})|invoke name="({NAME})|<(?:tool_)?name>({NAME})"""
    rf"|functions\.({NAME})|function<{BAR}tool{GAP}sep{BAR}>({NAME})|[>\]]\s{{0,40}}\[?(?!function<)({NAME})\s?[\[{{(<\n]"
)
FENCED_END = re.compile(r"```\w*\n([^`]*)```\Z")
JSON_LINE = re.compile(r"^[\[{]", re.MULTILINE)
# ReAct's form, and Gemini's.
ACTION = re.compile(rf"^Action: ?({NAME})\s{{1,4}}Action Input:|\bdefault_api\.({NAME})\(", re.MULTILINE)
PYTHON_CALL = re.compile(rf"\[?({NAME})\(.*\)\]?", re.DOTALL)
CALL_KEYS = frozenset({"name", "tool", "tool_name", "id", "type", *ARGUMENT_KEYS})
MAX_MARKERS = 100
LONGEST_CALL = 2000
UNNAMED = "(unnamed)"


def _call_in_json(value: Any) -> ToolCall | None:
    if not isinstance(value, dict):
        return None
    if isinstance(value.get("function"), dict):
        value = value["function"]
    name = value.get("name") or value.get("tool") or value.get("tool_name")
    if not (isinstance(name, str) and value.keys() <= CALL_KEYS and value.keys() & ARGUMENT_KEYS):
        return None
    return tool_call(name, arguments_in(value), "requested")


def _call_after(marker: re.Match[str], text: str) -> ToolCall:
    body = text[marker.end() : marker.end() + LONGEST_CALL].partition("</")[0]
    value = json_in(body)
    if call := _call_in_json(value[0] if isinstance(value, list) and value else value):
        return call
    named = NAME_AFTER_MARKER.search(text, marker.start(), marker.end() + LONGEST_CALL)
    name = next(filter(None, named.groups())) if named else UNNAMED
    return ToolCall(name, value if isinstance(value, dict) else body.strip(), "requested")


def marked_calls(text: str) -> list[ToolCall]:
    """The calls that the text has in a chat template's own syntax. Those quoted as code are left out."""
    if not (("<" in text or "[" in text or "to=" in text) and MARKER.search(text)):
        return []
    prose = without_code(text)
    calls: dict[str, ToolCall] = {}
    markers = (marker for marker in MARKER.finditer(text) if prose[marker.start()] != " ")
    for marker in islice(markers, MAX_MARKERS):
        # One call may have several markers, one inside the other.
        call = _call_after(marker, text)
        calls.setdefault(call.name, call)
    return list(calls.values())


def _calls_that_are(text: str, tools: Collection[str] | None) -> list[ToolCall]:
    """The calls in a text that is nothing but calls."""
    if tools and (written := PYTHON_CALL.fullmatch(text)):
        return [ToolCall(written[1], text, "requested")]
    value = json_in(text) if text.startswith(("{", "[")) else None
    if isinstance(value, dict) and "tool_calls" in value:
        value = value["tool_calls"]
    return list(filter(None, map(_call_in_json, value if isinstance(value, list) else [value])))


def bare_calls(text: str, tools: Collection[str] | None) -> list[ToolCall]:
    """The calls with no marker that an answer is, or ends with. With `tools`, only calls of those count."""
    text = text.strip()
    candidates = [text]
    if fenced := FENCED_END.search(text):
        candidates.append(fenced[1].strip())
    if last_lines := JSON_LINE.search(text):
        candidates.append(text[last_lines.start() :])
    calls = next(filter(None, (_calls_that_are(each, tools) for each in candidates)), [])
    if action := ACTION.search(text):
        calls.append(ToolCall(action[1] or action[2], text[action.end() : action.end() + LONGEST_CALL], "requested"))
    return [call for call in calls if tools is None or call.name in tools]
