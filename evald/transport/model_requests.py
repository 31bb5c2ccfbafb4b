"""What users may add to a request to a model, in the same way for the `openai` target and for the judge."""

from typing import Annotated, Any

from pydantic import AfterValidator

from evald.fields import Headers, InvalidValue
from evald.transport.credentials import SENSITIVE_NAME, register_credential

# The keys of a body that `options` can't have, and what to do instead.
RESERVED_OPTIONS = {
    "model": "Write it beside `options`.",
    **dict.fromkeys(("messages", "input", "contents"), "Remove it: evald writes the conversation."),
    "stream": "Remove it: evald asks for whole replies.",
}


def _without_reserved_keys(options: dict[str, Any]) -> dict[str, Any]:
    for key, suggestion in RESERVED_OPTIONS.items():
        if options.get(key):
            raise InvalidValue(f"can't set `{key}`", suggestion)
    return options


def _with_secrets_masked(headers: dict[str, str]) -> dict[str, str]:
    """Headers may come from code, where no reading of evald.yaml sees them."""
    for name, value in headers.items():
        # A variable that isn't set is left as it was written, and messages must be able to name it.
        if SENSITIVE_NAME.search(name) and "${" not in value:
            register_credential(value)
    return headers


ModelOptions = Annotated[dict[str, Any], AfterValidator(_without_reserved_keys)]
ModelHeaders = Annotated[Headers, AfterValidator(_with_secrets_masked)]


def with_options(body: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """A request's body with the user's `options`. Mappings are merged, `tools` are added, and else the body wins."""
    merged = options | body
    for key, option in options.items():
        own = body.get(key)
        if isinstance(own, dict) and isinstance(option, dict):
            merged[key] = with_options(own, option)
        elif key == "tools" and isinstance(own, list) and isinstance(option, list):
            merged[key] = own + option
    return merged
