"""The judge's settings."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from evald.fields import (
    AlsoWrittenAs,
    Concurrency,
    ConfigModel,
    Count,
    Headers,
    NonEmptyStr,
    Rate,
    Seconds,
    Secret,
    lowercase,
)

DEFAULT_JUDGE_MODEL = "gpt-5-mini"


def _output_mode(value: Any) -> Any:
    if isinstance(value, bool):
        return "json_schema" if value else "none"
    return lowercase(value)


OutputMode = Annotated[
    Literal["json_schema", "json_object", "none"], BeforeValidator(_output_mode), AlsoWrittenAs(type="boolean")
]


class JudgeConfig(ConfigModel):
    """The model that grades `criteria` and `expected_output`, on any OpenAI-compatible server."""

    model: NonEmptyStr
    """The model's id."""
    url: str | None = None
    """The server's base URL. Default: OPENAI_BASE_URL, else OpenAI."""
    api_key: Secret | None = None
    """The server's key. Default: OPENAI_API_KEY, which goes only to OpenAI or to OPENAI_BASE_URL."""
    temperature: float | None = None
    """Sent only if it is set."""
    headers: Headers = Field(default_factory=dict)
    """More headers of each request."""
    options: dict[str, Any] = Field(default_factory=dict)
    """More keys of each request's body, such as `reasoning_effort`."""
    structured_output: OutputMode = "json_schema"
    """How the verdict's shape is enforced. Write `false` for a server that has no structured output."""
    timeout_seconds: Seconds = 120
    """The time limit of one request."""
    attempts: Count = 3
    """How often it is asked in all, if it is down or its reply can't be read."""
    concurrency: Concurrency = 16
    """How many requests may be under way at once."""
    requests_per_minute: Rate | None = None
    """The most requests to start in a minute. They are spaced evenly."""

    def __hash__(self) -> int:
        # pydantic's own would hash every field, and mappings have no hash.
        return hash((self.model, self.url))
