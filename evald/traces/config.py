"""The `traces` key of a target."""

from typing import Annotated

from pydantic import AfterValidator

from evald.addresses import parse_address
from evald.fields import ConfigModel, InvalidValue, Pause, Seconds, Secret, Text
from evald.redact import preview


def _address(text: str) -> str:
    # A variable that isn't set is a fault of its own.
    if "${" not in text and parse_address(text) is None:
        raise InvalidValue(f"should be host:port, not {preview(text)}", 'Write it as "127.0.0.1:4318", with no path.')
    return text


class TracesConfig(ConfigModel):
    """Where an agent's OpenTelemetry spans are received, and how long they are waited for."""

    listen: Annotated[Text, AfterValidator(_address)] = "127.0.0.1:4318"
    """The `host:port` that receives OTLP over HTTP, at /v1/traces. Any address but loopback needs a token."""
    wait_seconds: Seconds = 15
    """The longest wait for a turn's trace, after its reply. Exporters batch for 5 seconds."""
    settle_seconds: Pause | None = None
    """How long a trace that looks whole must get no new span. Default: 1, or 0 if evald has flushed the exporter."""
    token: Secret | None = None
    """A bearer token for the exporter, so that the agent needn't be given EVALD_API_TOKEN."""
