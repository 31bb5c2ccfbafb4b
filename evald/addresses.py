"""The addresses that evald listens on."""

import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 7780


@dataclass(frozen=True, slots=True)
class ListenAddress:
    """A host and a port to listen on. The defaults are the daemon's."""

    host: str = DEFAULT_HOST
    port: int = DEFAULT_PORT

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str) -> ListenAddress | None:
    """Read `host:port`, a port alone for loopback, or `:port` for every interface. None if it is none of these."""
    authority = f"{DEFAULT_HOST}:{text}" if text.isdigit() else text.removeprefix("http://")
    try:
        parts = urlsplit(f"//{authority}")
        port = parts.port
        (parts.hostname or "").encode("idna")
    except ValueError:
        return None
    if not port or parts.path.strip("/") or parts.query:
        return None
    if "@" in parts.netloc or " " in parts.netloc or not parts.netloc.isprintable():
        return None
    return ListenAddress(parts.hostname or "0.0.0.0", port)


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach the host."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
