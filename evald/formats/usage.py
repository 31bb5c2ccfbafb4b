"""Reads token counts, in each provider's spelling."""

from dataclasses import replace
from typing import Any

from evald.formats.shapes import WrongShape, is_number, optional_mapping
from evald.records.transcript import Usage
from evald.redact import preview

MAX_TOKEN_COUNT = 10**9
INPUT_KEYS = ("input_tokens", "prompt_tokens", "inputTokens", "promptTokens")
OUTPUT_KEYS = ("output_tokens", "completion_tokens", "outputTokens", "completionTokens")
TOTAL_KEYS = ("total_tokens", "totalTokens")
# Anthropic and Bedrock count these apart from the input.
CACHE_READ_KEYS = ("cache_read_input_tokens", "cacheReadInputTokens")
CACHE_WRITE_KEYS = ("cache_creation_input_tokens", "cacheWriteInputTokens")
# A gateway that has added them to the input passes them on beside one of OpenAI's or LangChain's keys.
INCLUSIVE_KEYS = ("prompt_tokens", "input_tokens_details", "input_token_details")
OTHER_CACHE_KEYS = ("cached_tokens", "cached_input_tokens", "cache_read_tokens", "cachedInputTokens")


def token_count(usage: dict[str, Any], *keys: str) -> int:
    """The count under the first of these keys that has one, or 0."""
    for key in keys:
        if count := usage.get(key):
            if not is_number(count) or not 0 <= count <= MAX_TOKEN_COUNT:
                raise WrongShape(f"`{key}` should be a count, not {preview(count)}")
            return int(count)
    return 0


def _input_tokens(usage: dict[str, Any]) -> int:
    count = token_count(usage, *INPUT_KEYS)
    cached = token_count(usage, *CACHE_READ_KEYS) + token_count(usage, *CACHE_WRITE_KEYS)
    if cached and not any(usage.get(key) for key in INCLUSIVE_KEYS):
        return count + cached
    cached = cached or token_count(usage, *OTHER_CACHE_KEYS)
    # Whatever its spelling, a part that is larger than the whole wasn't counted in it.
    return count + cached if cached > count else count


def believable(usage: Usage | None) -> Usage | None:
    """The usage without the zeros that servers send for "not counted". Every model call reads and writes tokens."""
    if usage is None or not usage.total:
        return None
    return usage if usage.input_tokens and usage.output_tokens else replace(usage, is_partial=True)


def usage_of(value: Any) -> Usage | None:
    """The tokens in a usage object, with cached ones counted once. None if it has none."""
    usage = optional_mapping(value, "`usage`")
    if not usage:
        return None
    input_tokens = _input_tokens(usage)
    # Gemini and xAI show reasoning tokens in the total alone.
    output_tokens = max(token_count(usage, *OUTPUT_KEYS), token_count(usage, *TOTAL_KEYS) - input_tokens)
    return believable(Usage(input_tokens, output_tokens, is_partial=usage.get("is_partial") is True))
