"""Asks which model a target uses, without running it."""

from typing import Any
from urllib.parse import urlsplit

from evald.concurrency import deadline
from evald.config.targets import AgentOSTargetConfig, HttpTargetConfig, OpenAITargetConfig, TargetConfig
from evald.errors import NoVerdict
from evald.fingerprints import canonical_json, fingerprint
from evald.redact import one_line
from evald.targets import open_target
from evald.targets.base import TargetContext
from evald.transport.replies import load_json

LOOKUP_SECONDS = 10
MAX_IDENTITY_LENGTH = 200


def _fitted(identity: str) -> str:
    """Short enough to store and show, and still different if only its end differs."""
    line = one_line(identity, 10**6)
    return line if len(line) <= MAX_IDENTITY_LENGTH else f"{line[: MAX_IDENTITY_LENGTH - 22]}… {fingerprint(line)}"


def identity_in(reply: str, key: str) -> str:
    try:
        value: Any = load_json(reply)
    except ValueError:
        return reply
    if isinstance(value, dict) and value.get(key) is not None:
        value = value[key]
    elif not isinstance(value, dict | list | str):
        return reply
    return value if isinstance(value, str) else canonical_json(value)


def _credentials(config: TargetConfig) -> dict[str, str]:
    """The target's own, if its version is on the same server."""
    if not isinstance(config, HttpTargetConfig | AgentOSTargetConfig):
        return {}
    if urlsplit(config.url)[:2] != urlsplit(config.version_url or "")[:2]:
        return {}
    token = config.token if isinstance(config, AgentOSTargetConfig) else None
    fixed = {name: value for name, value in config.headers.items() if "{{" not in value}
    return ({"Authorization": f"Bearer {token}"} if token else {}) | fixed


async def look_up_identity(config: TargetConfig, target_context: TargetContext, source: str) -> str:
    if isinstance(config, OpenAITargetConfig) and source == "config":
        return _fitted(config.model)
    async with deadline(LOOKUP_SECONDS):
        if config.version_url:
            reply = await target_context.http.request("GET", config.version_url, headers=_credentials(config))
            identity: str | None = identity_in(reply.decode("utf-8-sig", "backslashreplace"), config.version_key)
        else:
            identity = await open_target(config, target_context).model_identity()
    if not (identity and identity.strip()):
        raise NoVerdict("the reply names no model")
    return _fitted(identity)


def identity_sources(config: TargetConfig) -> list[str]:
    sources = ["config"] if isinstance(config, OpenAITargetConfig) else []
    if config.version_url:
        return [*sources, "version_url"]
    return [*sources, "agentos"] if isinstance(config, AgentOSTargetConfig) else sources
