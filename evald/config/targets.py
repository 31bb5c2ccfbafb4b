"""The keys of each type of target, and of the judge."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, field_validator, model_validator

from evald.fields import (
    Concurrency,
    ConfigModel,
    Count,
    Headers,
    InvalidValue,
    Name,
    NonEmptyStr,
    Rate,
    Reference,
    Regex,
    Seconds,
    Secret,
    Text,
    lowercase,
)
from evald.formats import READERS
from evald.redact import preview, sanitize_value
from evald.suggestions import did_you_mean

PLACEHOLDER = re.compile(r"\{\{\s*([^{}\s]+)\s*\}\}")
PLACEHOLDER_NAMES = ("input", "session_id", "trial_id", "case", "context")
DEFAULT_JUDGE_MODEL = "gpt-5-mini"


def _known_format(name: str) -> str:
    if name not in READERS:
        raise InvalidValue(f"can't be {preview(name)}", did_you_mean(name, READERS))
    return name


def _check_placeholders(template: Any) -> None:
    if isinstance(template, dict | list):
        for item in template.values() if isinstance(template, dict) else template:
            _check_placeholders(item)
    elif isinstance(template, str):
        for name in PLACEHOLDER.findall(template):
            if name not in PLACEHOLDER_NAMES and not name.startswith("context."):
                raise InvalidValue(f"has the unknown placeholder {{{{{name}}}}}", did_you_mean(name, PLACEHOLDER_NAMES))


Format = Annotated[str, BeforeValidator(lowercase), AfterValidator(_known_format)]


class TargetConfig(ConfigModel):
    type: str
    concurrency: Concurrency = 4
    requests_per_minute: Rate | None = None
    version_url: str | None = None
    version_key: Name = "model"
    tool_error_matches: Regex | None = None

    def redacted(self) -> dict[str, Any]:
        """What is stored of it. Rotating a secret leaves this as it was."""
        stored = self.model_dump(mode="json", exclude_defaults=True)
        hidden: dict[str, Any] = sanitize_value(stored)
        return hidden


class HttpTargetConfig(TargetConfig):
    url: str
    headers: Headers = Field(default_factory=dict)
    format: Format = "evald"
    body: Any = None

    @field_validator("url", "headers", "body")
    @classmethod
    def _knows_its_placeholders(cls, template: Any) -> Any:
        _check_placeholders(template)
        return template

    @field_validator("url")
    @classmethod
    def _has_a_fixed_host(cls, url: str) -> str:
        if "://" in url and "{{" in urlsplit(url).netloc:
            raise InvalidValue("has a placeholder in its host", "Use placeholders in the path and the query only.")
        return url


class AgentOSTargetConfig(TargetConfig):
    url: str
    agent: Name | None = None
    team: Name | None = None
    token: Secret | None = None
    headers: Headers = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.agent is None) == (self.team is None):
            raise InvalidValue("needs exactly one of `agent` and `team`", "Name the id that AgentOS lists.")
        return self


class ToolConfig(ConfigModel):
    name: Name
    description: Text = ""
    parameters: dict[str, Any] = Field(default_factory=lambda: {"type": "object", "properties": {}})
    result: Any = None
    python: Reference | None = None

    @model_validator(mode="after")
    def _has_one_behaviour(self) -> Self:
        if ("result" in self.model_fields_set) == (self.python is not None):
            raise InvalidValue(f"needs exactly one of `result` and `python` for {self.name}", "Give a fixed `result`.")
        return self


class OpenAITargetConfig(TargetConfig):
    model: NonEmptyStr
    url: str | None = None
    api_key: Secret | None = None
    api: Annotated[Literal["chat", "responses"], BeforeValidator(lowercase)] = "chat"
    instructions: Text | None = None
    tools: tuple[ToolConfig, ...] = ()
    max_turns: Count = 10
    temperature: float | None = None

    @field_validator("tools")
    @classmethod
    def _names_differ(cls, tools: tuple[ToolConfig, ...]) -> tuple[ToolConfig, ...]:
        if len({tool.name for tool in tools}) < len(tools):
            raise InvalidValue("has two tools with one name", "Rename one of them.")
        return tools


class PythonTargetConfig(TargetConfig):
    object: Reference
    path: NonEmptyStr = "."
    python: NonEmptyStr | None = None
    format: Format = "evald"


class CasesFileConfig(TargetConfig):
    """The agents of an Agno evals file. The loader makes these; users don't write them."""

    file: str
    python: str | None = None


TARGET_TYPES: dict[str, type[TargetConfig]] = {
    "http": HttpTargetConfig,
    "agentos": AgentOSTargetConfig,
    "openai": OpenAITargetConfig,
    "python": PythonTargetConfig,
}


def interpreter_path(python: str | None, folder: Path) -> str | None:
    """A bare name is looked up on PATH. Links stay unresolved, because a virtual environment's python is one."""
    return str(folder / Path(python).expanduser()) if python and "/" in python else python


def _output_mode(value: Any) -> Any:
    return {True: "json_schema", False: "none"}[value] if isinstance(value, bool) else lowercase(value)


class JudgeConfig(ConfigModel):
    model: NonEmptyStr
    url: str | None = None
    api_key: Secret | None = None
    temperature: float | None = None
    structured_output: Annotated[Literal["json_schema", "json_object", "none"], BeforeValidator(_output_mode)] = (
        "json_schema"
    )
    timeout_seconds: Seconds = 120
    attempts: Count = 3
    concurrency: Concurrency = 16
    requests_per_minute: Rate | None = None
