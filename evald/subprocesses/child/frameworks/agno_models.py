"""Turns an Agno `judge_model` into the settings of evald's judge."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any
from urllib.parse import quote, urlencode

from ..plain import is_a, to_plain

OPENAI_URL = "https://api.openai.com/v1"
ANTHROPIC_URL = "https://api.anthropic.com"
GEMINI_URL = "https://generativelanguage.googleapis.com"
# Their Claude signs each request with the cloud's own credentials.
CLOUD_PACKAGES = ("agno.models.aws.", "agno.models.vertexai.")
# The judge's `options` can't have them.
RESERVED_OPTIONS = ("model", "messages", "input", "stream")

Settings = dict[str, Any]


class _Lacking(Exception):
    """What a model of a known class lacks, or has, that keeps evald from asking it."""


def _given(model: Any, name: str, *variables: str) -> Any:
    """A setting of the model: in its `client_params`, as a field, or else in one of these variables."""
    values = [(getattr(model, "client_params", None) or {}).get(name), getattr(model, name, None)]
    return next(filter(None, [*values, *map(os.environ.get, variables)]), None)


def _needed(value: Any, what: str, variable: str) -> Any:
    if not value:
        raise _Lacking(f"it has no {what}, so set {variable}")
    return value


def _own_client(model: Any) -> Any:
    return getattr(model, "async_client", None) or getattr(model, "client", None)


def _client_of(model: Any) -> Any:
    """A client knows the provider's URL, and which variable holds its key. With no key, none can be made."""
    with contextlib.suppress(Exception):
        return _own_client(model) or copy.copy(model).get_client()
    return None


def _texts(*mappings: Any) -> dict[str, str]:
    pairs = [pair for mapping in mappings if isinstance(mapping, Mapping) for pair in mapping.items()]
    return {str(name): str(value) for name, value in pairs if isinstance(value, (str, int))}


def _with_query(url: str, query: Mapping[str, str]) -> str:
    return f"{url}{'&' if '?' in url else '?'}{urlencode(query)}" if query else url


def _query(model: Any, client: Any) -> dict[str, str]:
    return _texts(_given(client, "default_query") or _given(model, "default_query"), _given(model, "extra_query"))


def _headers(model: Any) -> dict[str, str]:
    return _texts(_given(model, "default_headers"), _given(model, "extra_headers"))


def _entra_token(model: Any) -> str | None:
    provider = _given(model, "azure_ad_token_provider")
    try:
        token = provider() if provider else _given(model, "azure_ad_token")
    except Exception as error:
        raise _Lacking(f"its `azure_ad_token_provider` raised {type(error).__name__}: {error}") from None
    if token is not None and not isinstance(token, str):
        raise _Lacking("its `azure_ad_token_provider` should return a text, and not be async")
    return token


def _openai_request(model: Any, *, is_responses: bool) -> Settings:
    """The settings that all servers with OpenAI's APIs share."""
    extra_body = to_plain(_given(model, "extra_body"))
    options = {key: extra_body[key] for key in extra_body or () if key not in RESERVED_OPTIONS}
    effort = _given(model, "reasoning_effort")
    reasoning = dict(_given(model, "reasoning") or {}) if is_responses else {}
    if effort and is_responses:
        reasoning["effort"] = effort
    elif effort:
        options["reasoning_effort"] = effort
    if reasoning:
        options["reasoning"] = reasoning
    if getattr(model, "store", None) is False:
        options["store"] = False
    settings = {"api": "responses" if is_responses else "chat", "headers": _headers(model), "options": options}
    has_schemas = getattr(model, "supports_native_structured_outputs", True) or model.supports_json_schema_outputs
    return settings if has_schemas else {**settings, "structured_output": "json_object"}


def _openai(model: Any) -> Settings:
    source = _client_of(model) or model
    url = str(source.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI_URL).rstrip("/")
    url = _with_query(url, _query(model, source))
    return {
        **_openai_request(model, is_responses=is_a(model, "agno", "OpenAIResponses")),
        "url": None if url == OPENAI_URL else url,
        "api_key": source.api_key,
    }


def _azure(model: Any, *, is_responses: bool) -> Settings:
    client = _own_client(model)
    url = str(_given(client, "base_url") or _given(model, "base_url") or "").rstrip("/")
    if not url:
        endpoint = _given(model, "azure_endpoint", "AZURE_OPENAI_ENDPOINT")
        url = _needed(endpoint, "endpoint", "AZURE_OPENAI_ENDPOINT").rstrip("/") + "/openai"
    if is_responses:
        url = url.partition("/deployments/")[0]
    elif "/deployments/" not in url and not url.endswith("/v1"):
        url += f"/deployments/{quote(_given(model, 'azure_deployment', 'AZURE_OPENAI_DEPLOYMENT') or model.id)}"
    usual_version = "2025-04-01-preview" if is_responses else "2024-10-21"
    version = _given(model, "api_version", "OPENAI_API_VERSION") or usual_version
    # The v1 API takes no dated version.
    query = {} if url.endswith("/v1") else {"api-version": version, **_query(model, client)}
    settings = {**_openai_request(model, is_responses=is_responses), "url": _with_query(url, query)}
    key = _given(client, "api_key") or _given(model, "api_key", "AZURE_OPENAI_API_KEY")
    # A client that uses tokens has a placeholder for a key.
    has_key = isinstance(key, str) and not key.startswith("<")
    if token := _entra_token(model) or (None if has_key else os.environ.get("AZURE_OPENAI_AD_TOKEN")):
        settings["api_key"] = token
    else:
        settings["headers"]["api-key"] = _needed(has_key and key, "API key", "AZURE_OPENAI_API_KEY")
    return settings


def _azure_foundry(model: Any) -> Settings:
    url = _needed(_given(model, "azure_endpoint", "AZURE_ENDPOINT"), "endpoint", "AZURE_ENDPOINT").rstrip("/")
    key = _needed(_given(model, "api_key", "AZURE_API_KEY"), "API key", "AZURE_API_KEY")
    version = _given(model, "api_version", "AZURE_API_VERSION") or "2024-05-01-preview"
    # Its kinds of endpoint differ in which of the two they read.
    login = {"api_key": key, "headers": {"api-key": key}}
    return {**_openai_request(model, is_responses=False), **login, "url": _with_query(url, {"api-version": version})}


def _claude(model: Any) -> Settings:
    packages = [cls.__module__ for cls in type(model).__mro__]
    if any(package.startswith(CLOUD_PACKAGES) for package in packages):
        raise _Lacking("it needs its cloud's own credentials")
    if any(package.startswith("agno.models.azure.") for package in packages):
        source = _needed(_client_of(model), "resource or key", "ANTHROPIC_FOUNDRY_RESOURCE and its key")
        url, key, token = source.base_url, source.api_key, _entra_token(model)
    else:
        source = _own_client(model) or model
        url = _given(source, "base_url", "ANTHROPIC_BASE_URL") or ANTHROPIC_URL
        key = _given(source, "api_key", "ANTHROPIC_API_KEY")
        token = None if key else _given(source, "auth_token", "ANTHROPIC_AUTH_TOKEN")
    _needed(key or token, "API key", "ANTHROPIC_API_KEY")
    options = {name: _given(model, name) for name in ("max_tokens", "thinking", "output_config")}
    return {
        "api": "anthropic",
        "url": f"{str(url).rstrip('/')}/v1",
        "api_key": None if token else key,
        "headers": {**_headers(model), **({"authorization": f"Bearer {token}"} if token else {})},
        "options": {name: value for name, value in options.items() if value},
        "structured_output": bool(getattr(model, "supports_native_structured_outputs", False)),
    }


def _gemini(model: Any) -> Settings:
    if str(_given(model, "vertexai", "GOOGLE_GENAI_USE_VERTEXAI")).lower() == "true":
        raise _Lacking("Vertex AI needs its cloud's own credentials")
    # Agno fills in the key when it makes the client itself.
    if _own_client(model) and not model.api_key:
        raise _Lacking("its `client` doesn't tell its URL and key, so give `api_key` and `client_params` instead")
    http = SimpleNamespace(**to_plain(_given(model, "http_options") or {}))
    url = _given(http, "base_url", "GOOGLE_GEMINI_BASE_URL") or GEMINI_URL
    return {
        "api": "gemini",
        "url": f"{url.rstrip('/')}/{_given(http, 'api_version') or 'v1beta'}",
        "api_key": _needed(_given(model, "api_key", "GOOGLE_API_KEY", "GEMINI_API_KEY"), "API key", "GOOGLE_API_KEY"),
        "headers": _texts(_given(http, "headers")),
    }


def _settings_of_object(model: Any) -> Settings | None:
    if is_a(model, "agno", "AzureOpenAI", "AzureOpenAIResponses"):
        return _azure(model, is_responses=is_a(model, "agno", "OpenAIResponses"))
    for class_names, read in (
        (("OpenAIChat", "OpenAIResponses"), _openai),
        (("AzureAIFoundry",), _azure_foundry),
        (("Claude",), _claude),
        (("Gemini",), _gemini),
    ):
        if is_a(model, "agno", *class_names):
            return read(model)
    return None


def _settings_of_name(provider: str, name: str) -> Settings | None:
    """The provider's variables say the rest, as they would to Agno."""
    model = SimpleNamespace(id=name)
    if provider in ("azure-openai", "azure-openai-responses"):
        return _azure(model, is_responses=provider.endswith("responses"))
    if provider in ("anthropic", "google"):
        return _claude(model) if provider == "anthropic" else _gemini(model)
    return {"openai": {}, "openai-chat": {}, "openai-responses": {"api": "responses"}}.get(provider)


def describe_model(model: Any) -> Settings:
    """The judge's settings for a model's name or a framework's model. Raises ValueError if it can't be the judge."""
    refusal = f"the judge model {model if isinstance(model, str) else type(model).__name__} isn't OpenAI-compatible"
    try:
        if isinstance(model, str):
            provider, name = model.split(":", 1) if ":" in model else ("openai", model)
            settings = _settings_of_name(provider, name)
        else:
            name = getattr(model, "id", "")
            settings = _settings_of_object(model)
    except _Lacking as lack:
        raise ValueError(f"{refusal} as it is set up: {lack}") from None
    if settings is None:
        raise ValueError(f"{refusal}; use Claude, Gemini, or OpenAILike with the provider's OpenAI-compatible base_url")
    return {"model": name, "temperature": getattr(model, "temperature", None), **settings}
