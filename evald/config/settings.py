"""The EVALD_* variables: what differs from one machine to the next."""

import io
import ipaddress
import os
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from urllib.parse import urlsplit

import dotenv.main
import dotenv.parser

from evald import redact
from evald.config.faults import ConfigError, ConfigFault
from evald.config.text_file import read_text
from evald.config.variables import lookup, register_environment_secrets, register_url_secrets, url_problem
from evald.errors import EvaldError
from evald.suggestions import did_you_mean

DEFAULT_CONFIG = Path("config/evald.yaml")
DEFAULT_DATABASE_URL = "sqlite:///.evald/evald.db"
DEFAULT_PORT = 7780
MAX_DRAIN_SECONDS = 86_400
NAMES = [
    f"EVALD_{name}"
    for name in ("CONFIG", "DATABASE_URL", "LISTEN", "API_TOKEN", "URL", "LOG_FORMAT", "LOG_LEVEL", "DRAIN_SECONDS")
]


@dataclass(frozen=True, slots=True, kw_only=True)
class Settings:
    config: Path = DEFAULT_CONFIG
    database_url: str = DEFAULT_DATABASE_URL
    host: str = "127.0.0.1"
    port: int = DEFAULT_PORT
    api_token: str | None = None
    public_url: str | None = None
    log_format: str | None = None
    log_level: str | None = None
    drain_seconds: float = 8.0

    @property
    def local_url(self) -> str:
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(self.host, self.host)
        return f"http://{f'[{host}]' if ':' in host else host}:{self.port}"

    @property
    def url(self) -> str:
        return self.public_url or self.local_url


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _entry_problem(entry: dotenv.parser.Binding) -> tuple[str, str] | None:
    if entry.error or (entry.key and (entry.value is None or "=" in entry.key or not entry.key.isprintable())):
        return "the line can't be read", "Write it as NAME=value, and close any quote."
    if entry.value and entry.value[0] in "“‘„" and entry.value[-1] in "”’“":
        return f"the value of {entry.key} is in curly quotes", 'Use straight ones: NAME="value".'
    # A misspelt EVALD_DATABASE_URL would send the results to another database without a word.
    name = (entry.key or "").removesuffix("_FILE")
    if name not in NAMES and (meant := get_close_matches(name.upper()[:100], NAMES, n=1, cutoff=0.9)):
        return f"unknown setting {entry.key}", f"Did you mean `{meant[0]}`?"
    return None


def _load_env_file(file: Path) -> None:
    # A virtual environment may have this name too.
    if not file.exists() or file.is_dir():
        return
    text = read_text(file)
    faults = []
    for entry in dotenv.parser.parse_stream(io.StringIO(text)):
        if problem := _entry_problem(entry):
            source = entry.original.string
            line = entry.original.line + source[: len(source) - len(source.lstrip())].count("\n")
            faults.append(ConfigFault(file, line, *problem))
    if faults:
        raise ConfigError(faults)
    # As bytes, because `os.environ` refuses what the locale can't spell.
    for name, value in dotenv.main.DotEnv(None, stream=io.StringIO(text), override=False).dict().items():
        os.environb.setdefault(name.encode(), (value or "").encode(errors="surrogateescape"))


def _setting(name: str) -> str | None:
    return (lookup(name) or "").strip() or None


def _choice(name: str, choices: tuple[str, ...]) -> str | None:
    value = (_setting(name) or "").lower()
    if value and value not in choices:
        raise EvaldError(f"{name} can't be {redact.preview(value)}. {did_you_mean(value, choices)}")
    return value or None


def _address(listen: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//127.0.0.1:{listen}" if listen.isdigit() else f"//{listen.removeprefix('http://')}")
        host, has_more = parts.hostname or "0.0.0.0", parts.path.strip("/") or parts.query or "@" in parts.netloc
        if parts.port and not has_more and not (parts.hostname and url_problem(f"http://{parts.netloc}")):
            return host, parts.port
    except ValueError:
        pass
    raise EvaldError(f"EVALD_LISTEN should be host:port, such as 127.0.0.1:7780, not {redact.preview(listen)}.")


def _drain_seconds() -> float:
    text = _setting("EVALD_DRAIN_SECONDS")
    if text and not (text.isascii() and text.replace(".", "", 1).isdigit() and float(text) <= MAX_DRAIN_SECONDS):
        rule = f"a number of seconds from 0 to {MAX_DRAIN_SECONDS}"
        raise EvaldError(f"EVALD_DRAIN_SECONDS should be {rule}, not {redact.preview(text)}.")
    return float(text) if text else Settings().drain_seconds


def _config_file() -> Path:
    """No shell has read a path in `.env`, and it may have been written on Windows."""
    named = os.environ.get("EVALD_CONFIG", "").strip().replace("\\", "/")
    return Path(os.path.expanduser(named)) if named else DEFAULT_CONFIG  # noqa: PTH111 - never raises


def load_settings(config: Path | None = None) -> Settings:
    """Also puts `.env` into the process's environment, where the config and child processes find it."""
    _load_env_file(Path.cwd() / ".env")
    register_environment_secrets()
    database_url, token = _setting("EVALD_DATABASE_URL") or DEFAULT_DATABASE_URL, _setting("EVALD_API_TOKEN")
    register_url_secrets(database_url)
    redact.register([token])
    if token and not (token.isascii() and token.isprintable()):
        raise EvaldError("EVALD_API_TOKEN should be one line of ASCII characters, since it travels in a header.")
    if (url := _setting("EVALD_URL")) and (problem := url_problem(url)):
        raise EvaldError(f"EVALD_URL {problem}. Write it as https://host.")
    host, port = _address(_setting("EVALD_LISTEN") or str(DEFAULT_PORT))
    return Settings(
        config=config or _config_file(),
        database_url=database_url,
        host=host,
        port=port,
        api_token=token,
        public_url=url and url.rstrip("/"),
        log_format=_choice("EVALD_LOG_FORMAT", ("console", "json")),
        log_level=_choice("EVALD_LOG_LEVEL", ("debug", "info", "warning", "error")),
        drain_seconds=_drain_seconds(),
    )
