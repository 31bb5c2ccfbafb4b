"""`${NAME}` in the config, and where its value comes from."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from evald import redact
from evald.channels import CHANNELS
from evald.config.faults import ConfigFault, Location
from evald.config.text_file import read_text
from evald.config.yaml_file import line_of
from evald.targets import TARGETS
from evald.transport.credentials import SENSITIVE_NAME, find_secret_file, register_credential

REFERENCE = re.compile(r"(\$)?\$\{([A-Za-z_]\w*)(?::-([^}]*))?\}")
URL_LOGIN = re.compile(r"://([^\s:/@]*:[^\s/]+)@")
URL_KEYS = ("url", "ready_url", "version_url", "heartbeat_url", "token_url")
# Their keys are the user's own, so a `url` or a `token` in them is just data.
FREE_FORM_KEYS = ("body", "env", "headers", "options", "parameters", "result")
# A shorter part of a webhook's path is an ordinary word, such as `services`.
MIN_SECRET_PATH_LENGTH = 20


def as_utf8(value: str) -> str:
    """An environment variable's value read as UTF-8 whatever the locale, like every file that users write."""
    return os.fsencode(value).decode(errors="surrogateescape")


def read_secret_file(name: str) -> str | None:
    """The secret in the file that NAME_FILE names, else in a systemd credential, else in a Docker secret."""
    file = find_secret_file(name)
    if file is None:
        return None
    value = read_text(file).strip()
    redact.register([value])
    return value


def lookup(name: str) -> str | None:
    """The value of a variable, from the environment or else from a secret file."""
    if name in os.environ:
        return as_utf8(os.environ[name])
    return read_secret_file(name)


def variables_in(written: Any) -> dict[str, str]:
    """The variables that a parsed value refers to at any depth, with their values. An unset one is empty."""
    if isinstance(written, str):
        return {name: lookup(name) or "" for escaped, name, _ in REFERENCE.findall(written) if not escaped}
    if isinstance(written, dict | list):
        items = written.values() if isinstance(written, dict) else written
        return {name: value for item in items for name, value in variables_in(item).items()}
    return {}


def register_environment_secrets() -> None:
    """Mask the secrets in the environment. Child processes inherit them, so any can come back in an answer."""
    redact.register(value for name, value in os.environ.items() if SENSITIVE_NAME.search(name))
    # With the user's name, as a password such as `postgres` alone would match ordinary text.
    redact.register(login for value in os.environ.values() for login in URL_LOGIN.findall(value))


def register_url_secrets(url: str, *, whole: bool = False) -> None:
    """Mask the secrets in a URL. With `whole`, the URL is itself the credential, as a webhook's is."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return
    secrets = [value for name, value in parse_qsl(parts.query) if SENSITIVE_NAME.search(name)]
    if parts.password:
        secrets += [parts.password, unquote(parts.password)]
    if whole:
        pieces = [parts.path, *parts.path.split("/")]
        secrets.append(url)
        secrets += [piece for piece in pieces if len(piece) >= MIN_SECRET_PATH_LENGTH]
    redact.register(secrets)


def url_problem(url: Any) -> str | None:
    """What is wrong with an HTTP URL, as the end of a sentence, or None. It may hold `{{templates}}`."""
    try:
        parts = urlsplit(re.sub(r"\{\{.*?\}\}", "0", url))
        if parts.scheme not in ("http", "https"):
            return "doesn't start with http:// or https://"
        if not parts.hostname or parts.port == 0 or re.search(r"\s", parts.netloc) or not url.isprintable():
            return "has no valid host"
        parts.hostname.encode("idna")
    except (ValueError, TypeError):
        return "is malformed"
    return None


@dataclass(frozen=True, slots=True)
class UnresolvedValue:
    """An unset variable or a bad URL. It is a fault only for a command that needs that part of the config."""

    location: Location
    fault: ConfigFault


class VariableExpander:
    """Fills variables into parsed values, registers the secrets among them, and checks URLs."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self.unresolved: list[UnresolvedValue] = []

    def fill(self, holder: Any, key: str | int, above: Location = (), *, line: int = 1) -> None:
        """Replace `holder[key]` with its filled value. `above` is the holder's location, and `line` its line."""
        value = holder[key]
        location = (*above, key)
        line = line_of(holder, (key,), line)
        if isinstance(value, dict | list):
            # An alias shares its value with its anchor, and each place is filled by its own rules.
            holder[key] = _shallow_copy(value)
            steps = list(value) if isinstance(value, dict) else range(len(value))
            for step in steps:
                self.fill(holder[key], step, location, line=line)
            return
        in_free_form = any(step in FREE_FORM_KEYS for step in above[1:])
        in_header = above[-1:] == ("headers",)
        unset: list[str] = []
        if isinstance(value, str):
            value = REFERENCE.sub(lambda match: _resolve(match, unset, in_header), value)
            holder[key] = value
        for name in unset:
            suggestion = f"Set {name} in the environment or in .env, or give a default: ${{{name}:-value}}."
            self._note(location, line, f"${{{name}}} isn't set", suggestion)
        if unset or value is None:
            return
        if above[-1:] in (("headers",), ("env",)) and SENSITIVE_NAME.search(str(key)):
            register_credential(getattr(value, "spelling", str(value)))  # YAML reads a token of digits as a number.
        elif key in URL_KEYS and not in_free_form:
            url = value.strip() if isinstance(value, str) else value
            # A plugin may speak another protocol, such as amqp://, so it checks its own URL.
            problem = None if _is_plugin(holder, location) else url_problem(url)
            if problem:
                self._note(location, line, f"the URL in `{key}` {problem}", "Write it as https://host/path.")
            elif isinstance(url, str):
                holder[key] = url
                register_url_secrets(url, whole=key == "heartbeat_url" or location[0] == "notify")

    def _note(self, location: Location, line: int, message: str, suggestion: str) -> None:
        self.unresolved.append(UnresolvedValue(location, ConfigFault(self._file, line, message, suggestion)))


def _is_plugin(holder: dict[str, Any], location: Location) -> bool:
    """Whether the mapping is a target or a channel of a type that an installed package adds."""
    registry = CHANNELS if location[0] == "notify" else TARGETS
    name = holder.get("type")
    return isinstance(name, str) and not registry.is_built_in(name) and name in registry


def _shallow_copy(value: Any) -> Any:
    duplicate = type(value)(value)
    duplicate.line = value.line
    duplicate.lines = value.lines
    return duplicate


def _resolve(match: re.Match[str], unset: list[str], in_header: bool) -> str:
    escaped, name, default = match.groups()
    if escaped:
        return match[0][1:]
    value = lookup(name)
    if default is not None and not value:
        return default
    if value is None:
        unset.append(name)
        return match[0]
    # A short header value such as `staging` is an ordinary word; a long one is taken for a credential.
    if SENSITIVE_NAME.search(name) or (in_header and len(value) >= 16):
        redact.register([value.strip()])
    return value
