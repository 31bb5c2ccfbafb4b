"""Turns a provider's refusal, which speaks of its own API, into the key of evald.yaml that gets past it."""

import re
from typing import Any

from evald.errors import Refused
from evald.transport.replies import ProviderRefused

CHAT_PATH = "/chat/completions"
RESPONSES_PATH = "/responses"
# The words of OpenAI, of Azure and of gateways for a model that Chat Completions doesn't serve.
NEEDS_RESPONSES = re.compile(
    r"/responses|responses (api|endpoint)|not a chat model|chatCompletion operation does not work|unsupported_api",
    re.IGNORECASE,
)
STRUCTURED_OUTPUT = re.compile(r"response_format|json_schema|text\.format|output_config|response_?json_?schema", re.I)
KEYS_OF_STRUCTURED_OUTPUT = ("response_format", "text", "output_config", "generationConfig")
# evald writes these itself.
OWN_KEYS = ("model", "messages", "input", "instructions", "tools")


def advice_for(refusal: Refused, path: str, body: dict[str, Any], *, is_judge: bool) -> str | None:
    """What to change in the config so that this request is accepted, if that can be told."""
    words = str(refusal)
    error = refusal.error if isinstance(refusal, ProviderRefused) else None
    if path == CHAT_PATH:
        if body.get("tools") and "reasoning_effort" in words and "tool" in words.lower():
            return "set `api: responses`, or `options: {reasoning_effort: none}`"
        if NEEDS_RESPONSES.search(words):
            return "set `api: responses`"
    if is_judge and STRUCTURED_OUTPUT.search(words) and any(key in body for key in KEYS_OF_STRUCTURED_OUTPUT):
        return "if the server lacks structured output, set the judge's `structured_output: false`"
    if path == RESPONSES_PATH and refusal.status in (404, 405) and "model" not in words.lower():
        return "if the server lacks the Responses API, set `api: chat`"
    parameter = error.parameter if error else None
    if parameter in body and parameter not in OWN_KEYS:
        return "remove `temperature`" if parameter == "temperature" else f"change `{parameter}` in `options`"
    return None
