"""Turns an Agno `judge_model` into the settings of evald's judge."""

from __future__ import annotations

import contextlib
import copy
import os
from typing import Any

from ..plain import is_a

# They extend the OpenAI classes, but need a client, a URL and credentials of another kind.
AZURE_MODELS = ("AzureOpenAI", "AzureOpenAIResponses")
OPENAI_URL = "https://api.openai.com/v1"


def _describe_agno_model(model: Any) -> dict[str, Any] | None:
    if not is_a(model, "agno", "OpenAIChat", "OpenAIResponses") or is_a(model, "agno", *AZURE_MODELS):
        return None
    # A client knows the provider's URL, and which variable holds its key. With no key, none can be made.
    source = model.async_client or model
    if source is model:
        with contextlib.suppress(Exception):
            source = copy.copy(model).get_client()
    url = str(source.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
    settings = {
        "model": model.id,
        "url": None if url == OPENAI_URL else url,
        "api_key": source.api_key,
        "temperature": getattr(model, "temperature", None),
    }
    if not (model.supports_native_structured_outputs or model.supports_json_schema_outputs):
        settings["structured_output"] = "json_object"
    return settings


def describe_model(model: Any) -> dict[str, Any]:
    """The judge's settings for a model's name or a framework's model. Raises ValueError if it can't be the judge."""
    if isinstance(model, str):
        provider, name = model.split(":", 1) if ":" in model else ("openai", model)
        if provider in ("openai", "openai-chat", "openai-responses"):
            return {"model": name}
    if settings := _describe_agno_model(model):
        return settings
    raise ValueError(
        f"the judge model {model if isinstance(model, str) else type(model).__name__} isn't OpenAI-compatible; "
        "use OpenAIChat, or OpenAILike with the provider's OpenAI-compatible base_url"
    )
