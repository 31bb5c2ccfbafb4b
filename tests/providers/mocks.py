"""Scripts for a local server that enforce each provider's published rules. The model behind them is the same.

Offered tools, it calls `lookup` once and then answers. Offered none, it is a judge that passes everything.
"""

# ruff: noqa: RUF012

import json
from urllib.parse import parse_qs, urlsplit

from tests.formats import samples as s
from tests.support.servers import Reply

KEY = "the-providers-key"
VERDICT = json.dumps({"reason": "It does.", "passed": True})
OPENAI_KEYS = {"model", "messages", "tools", "response_format", "reasoning_effort", "temperature", "store"}
RESPONSES_KEYS = {"model", "input", "instructions", "tools", "text", "reasoning", "store", "include"}


class Refusal(Exception):
    def __init__(self, message, status=400, **more):
        self.status = status
        self.error = {"message": message, **more}


def require(condition, message, status=400, **more):
    if not condition:
        raise Refusal(message, status, **more)


def require_known_keys(body, known):
    for key in body:
        require(key in known, f"Unknown parameter: '{key}'.", param=key, code="unknown_parameter")


def require_strict(schema):
    is_closed = schema.get("additionalProperties") is False and set(schema["required"]) == set(schema["properties"])
    require(is_closed, "Invalid schema for response_format: it must be closed, with every property required.")


class Provider:
    """OpenAI's own rules, which the others vary."""

    origin = "https://api.openai.com"
    routes = ("/v1/chat/completions", "/v1/responses")
    chat_keys = OPENAI_KEYS
    # What its message and its call hold beside OpenAI's keys, and must hold when they come back.
    own_of_message = {}
    own_of_call = {}
    stops_for_calls_with = "tool_calls"

    def __call__(self, request):
        url = urlsplit(request.path)
        try:
            require(url.path in self.routes, "Resource not found", 404)
            require(self.is_logged_in(request.headers, url), "Incorrect API key provided", 401, code="invalid_api_key")
            return self.answer(url.path, request.json)
        except Refusal as refusal:
            return Reply(self.error_body(refusal), refusal.status)

    def error_body(self, refusal):
        return {"error": {"type": "invalid_request_error", "code": None, **refusal.error}}

    def is_logged_in(self, headers, url):
        return headers.get("authorization") == f"Bearer {KEY}"

    def answer(self, path, body):
        return self.response(body) if path.endswith("/responses") else self.completion(body)

    def check_chat(self, body):
        model = body["model"]
        require(
            not model.endswith("-pro"),
            "This model is only supported in v1/responses and not in v1/chat/completions.",
            404,
        )
        if model == "gpt-5.6":
            require("temperature" not in body, "Only the default value is supported.", param="temperature")
            require(
                "tools" not in body or body.get("reasoning_effort") == "none",
                "Function tools with reasoning_effort are not supported for gpt-5.6 in /v1/chat/completions. "
                "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
                param="reasoning_effort",
            )

    def verdict(self, body):
        if schema := body.get("response_format", {}).get("json_schema"):
            require_strict(schema["schema"])
        return s.chat_says(VERDICT if schema else "It seems fine to me.")

    def completion(self, body):
        if self.chat_keys:
            require_known_keys(body, self.chat_keys)
        self.check_chat(body)
        if "tools" not in body:
            return s.chat_completion(self.verdict(body))
        *earlier, last = body["messages"]
        if last["role"] != "tool":
            message = s.chat_says(None, s.wire(s.chat_call(name="lookup")) | self.own_of_call) | self.own_of_message
            return s.chat_completion(message, self.stops_for_calls_with)
        (call,) = earlier[-1]["tool_calls"]
        require(last["tool_call_id"] and last["tool_call_id"] == call["id"], "A tool message must name its call.")
        for sent, own in ((earlier[-1], self.own_of_message), (call, self.own_of_call)):
            for key in own.keys() - {"id"}:
                require(sent.get(key) == own[key], f"`{key}` must be passed back unchanged.")
        return s.chat_completion(s.chat_says(f"It has {last['content']}."))

    def response(self, body):
        require_known_keys(body, RESPONSES_KEYS)
        thought = {"type": "reasoning", "id": "rs_1", "summary": []}
        if "reasoning.encrypted_content" in body.get("include", ()):
            thought["encrypted_content"] = "c2VjcmV0"
        if "tools" not in body:
            form = body.get("text", {}).get("format", {})
            if form.get("type") == "json_schema":
                require("name" in form, "Missing required parameter: 'text.format.name'.")
                require_strict(form["schema"])
            return s.response(thought, s.response_says(VERDICT))
        last = body["input"][-1]
        if last.get("type") != "function_call_output":
            return s.response(thought, s.response_call(name="lookup"))
        require(
            thought.items() <= body["input"][-3].items(),
            "A function_call was provided without its required 'reasoning' item.",
        )
        is_found = body.get("store", True) or "encrypted_content" in thought
        require(is_found, "Item with id 'rs_1' not found. Items are not persisted when `store` is set to false.", 404)
        return s.response(s.response_says(f"It has {last['output']}."))


class Azure(Provider):
    origin = "https://my-resource.openai.azure.com"
    routes = (
        *("/openai/v1/chat/completions", "/openai/v1/responses"),
        *("/openai/deployments/my-deployment/chat/completions", "/openai/responses", "/models/chat/completions"),
    )

    def is_logged_in(self, headers, url):
        if "/v1/" in url.path:
            return headers.get("api-key") == KEY or super().is_logged_in(headers, url)
        require("api-version" in parse_qs(url.query), "Resource not found", 404)
        # The dated API takes a bearer token from Entra alone.
        return headers.get("api-key") == KEY or headers.get("authorization") == "Bearer entra-token"

    def answer(self, path, body):
        require(body["model"] == "my-deployment", "No such deployment.", 404, code="DeploymentNotFound")
        require(
            "pick a lock" not in json.dumps(body), "The prompt was filtered.", code="content_filter", param="prompt"
        )
        return super().answer(path, body)


class Anthropic(Provider):
    origin = "https://api.anthropic.com"
    routes = ("/v1/chat/completions", "/v1/messages", "/anthropic/v1/messages")
    chat_keys = None

    def is_logged_in(self, headers, url):
        if url.path.endswith("/messages"):
            return headers.get("x-api-key") == KEY and "anthropic-version" in headers and "authorization" not in headers
        return super().is_logged_in(headers, url)

    def verdict(self, body):
        """It ignores `response_format`."""
        return s.chat_says(f"```json\n{VERDICT}\n```")

    def answer(self, path, body):
        if not path.endswith("/messages"):
            return super().answer(path, body)
        require_known_keys(body, {"model", "system", "messages", "max_tokens", "temperature", "output_config"})
        require("max_tokens" in body, "max_tokens: Field required")
        require(all(message["role"] == "user" for message in body["messages"]), 'Unexpected role "system".')
        if "output_config" in body:
            require_strict(body["output_config"]["format"]["schema"])
        content = [{"type": "thinking", "thinking": "Hm.", "signature": "x"}, {"type": "text", "text": VERDICT}]
        return {"content": content, "stop_reason": "end_turn", "usage": {"input_tokens": 7, "output_tokens": 3}}


class Gemini(Provider):
    origin = "https://generativelanguage.googleapis.com"
    routes = ("/v1beta/openai/chat/completions", "/v1beta/models/gemini-3.7-flash:generateContent")
    chat_keys = OPENAI_KEYS - {"store"}
    own_of_call = {"id": "", "extra_content": {"google": {"thought_signature": "c2ln"}}}
    stops_for_calls_with = "stop"

    def error_body(self, refusal):
        return [{"error": {"code": refusal.status, "message": refusal.error["message"], "status": "INVALID_ARGUMENT"}}]

    def is_logged_in(self, headers, url):
        if url.path.endswith(":generateContent"):
            return headers.get("x-goog-api-key") == KEY and "authorization" not in headers
        return super().is_logged_in(headers, url)

    def answer(self, path, body):
        if not path.endswith(":generateContent"):
            return super().answer(path, body)
        require_known_keys(body, {"contents", "systemInstruction", "generationConfig"})
        require(body["generationConfig"]["responseMimeType"] == "application/json", "A schema needs its MIME type.")
        content = {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": VERDICT}]}
        usage = {"promptTokenCount": 7, "candidatesTokenCount": 1, "thoughtsTokenCount": 2, "totalTokenCount": 10}
        return {"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}


class OpenRouter(Provider):
    origin = "https://openrouter.ai"
    routes = ("/api/v1/chat/completions",)
    chat_keys = None
    own_of_message = {"reasoning_details": [{"type": "reasoning.encrypted", "data": "eA==", "index": 0}]}

    def check_chat(self, body):
        require("/" in body["model"], f"{body['model']} is not a valid model ID")

    def verdict(self, body):
        """Unless it is told otherwise, it may choose a provider that ignores the schema."""
        return super().verdict(body if body.get("provider", {}).get("require_parameters") else {})


class Ollama(Provider):
    origin = "http://localhost:11434"
    chat_keys = None
    own_of_message = {"reasoning": "I should look it up."}

    def is_logged_in(self, headers, url):
        return True


class Vllm(Provider):
    origin = "http://localhost:8000"
    chat_keys = None
    own_of_message = {"reasoning_content": "I should look it up."}

    def error_body(self, refusal):
        return {"object": "error", "type": "BadRequestError", "code": refusal.status, **refusal.error}

    def verdict(self, body):
        """With a schema, a model that thinks may leave its whole reply among its thoughts."""
        if body.get("chat_template_kwargs", {}).get("enable_thinking", True):
            return s.chat_says(None, reasoning_content=VERDICT)
        return super().verdict(body)
