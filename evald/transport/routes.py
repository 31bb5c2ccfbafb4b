"""The proxy and the trusted certificates for a URL. Every client asks here, so that all requests follow one rule."""

import functools
import ipaddress
import os
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

from evald import redact
from evald.errors import Unavailable

DEFAULT_PORTS = {"http": 80, "https": 443}
URL_LOGIN = re.compile(r"://[^/\s]*@")
CERTIFICATE_VARIABLES = ("SSL_CERT_FILE", "SSL_CERT_DIR")


@dataclass(frozen=True, slots=True)
class Proxy:
    """A proxy, and the environment variable that names it."""

    variable: str
    url: str = field(repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class Route:
    """How requests reach one server."""

    proxy: Proxy | None
    # None where neither the server nor the proxy uses TLS, because loading the certificates is slow.
    tls: ssl.SSLContext | None

    @property
    def proxy_url(self) -> str | None:
        return self.proxy.url if self.proxy else None

    def describe_failure(self, error: BaseException) -> str:
        """The message for a connection that failed, with the variables that had a part in it."""
        # A client quotes the proxy's URL in a spelling of its own, in which the password wouldn't be recognized.
        words = redact.one_line(URL_LOGIN.sub("://", str(error)))
        message = f"connection failed: {words or type(error).__name__}"
        if isinstance(error, ssl.SSLCertVerificationError):
            message += f" ({_certificate_advice()})"
        return message + self.proxy_note

    @property
    def proxy_note(self) -> str:
        """The end of an error's message, which names the proxy if there is one."""
        return f" (through the proxy in {self.proxy.variable})" if self.proxy else ""


def _read(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def _spelling_in_force(variable: str) -> str:
    """A proxy variable in lower case overrides the one in capitals, even with an empty value."""
    return variable.lower() if variable.lower() in os.environ else variable


def _is_in_network(host: str, network: str) -> bool:
    try:
        return ipaddress.ip_address(host) in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False


def _matches_no_proxy_entry(url: SplitResult, entry: str) -> bool:
    host = (url.hostname or "").rstrip(".")
    if entry == "*" or _is_in_network(host, entry):
        return True
    try:
        pattern = urlsplit(entry if "://" in entry else f"//{entry}")
        pattern_port = pattern.port
    except ValueError:
        return False
    if pattern.scheme and pattern.scheme != url.scheme:
        return False
    if pattern_port and pattern_port != (url.port or DEFAULT_PORTS.get(url.scheme)):
        return False
    domain = (pattern.hostname or "").removeprefix("*").strip(".")
    return host == domain or host.endswith(f".{domain}")


def _checked_proxy(variable: str) -> Proxy:
    url = _read(variable)
    if "://" not in url:
        url = f"http://{url}"
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in DEFAULT_PORTS and parts.hostname and parts.port != 0 and " " not in parts.netloc
    except ValueError:
        is_valid = False
    if not is_valid:
        # The value isn't shown, since it may hold a password.
        raise Unavailable(
            f"{variable} should be an HTTP proxy, such as http://host:3128. Fix it, or add this host to NO_PROXY"
        )
    if parts.password:
        redact.register([parts.password, unquote(parts.password)])
    return Proxy(variable, url)


def _proxy_for(url: SplitResult) -> Proxy | None:
    entries = _read(_spelling_in_force("NO_PROXY")).replace(",", " ").split()
    if any(_matches_no_proxy_entry(url, entry) for entry in entries):
        return None
    for name in (f"{url.scheme.upper()}_PROXY", "ALL_PROXY"):
        variable = _spelling_in_force(name)
        if _read(variable):
            return _checked_proxy(variable)
    return None


def _certificate_advice() -> str:
    if variables := [variable for variable in CERTIFICATE_VARIABLES if _read(variable)]:
        return f"checked against the certificates in {' and '.join(variables)}"
    return "to trust a private certificate authority, set SSL_CERT_FILE"


def _load_certificate_file(context: ssl.SSLContext, file: str) -> None:
    try:
        context.load_verify_locations(cafile=file)
    except ssl.SSLError:
        raise Unavailable(f"SSL_CERT_FILE names {redact.preview(file, 200)}, which holds no PEM certificate") from None
    except OSError as error:
        problem = f"which can't be read: {error.strerror}"
        raise Unavailable(f"SSL_CERT_FILE names {redact.preview(file, 200)}, {problem}") from None


def _load_certificate_folders(context: ssl.SSLContext, folders: str) -> None:
    # OpenSSL takes a list here, and silently skips a folder that is missing.
    if not any(os.path.isdir(folder) for folder in folders.split(os.pathsep)):  # noqa: PTH112 - never raises
        raise Unavailable(f"SSL_CERT_DIR names {redact.preview(folders, 200)}, which isn't a folder")
    context.load_verify_locations(capath=folders)


@functools.cache
def _tls_context(file: str, folders: str) -> ssl.SSLContext:
    """As in OpenSSL, `file` replaces the system's file of certificates, and `folders` its folder."""
    if not file and not folders:
        # It knows where each system keeps its certificates, such as macOS's keychain.
        import httpx2

        return httpx2.create_ssl_context(trust_env=False)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    system = ssl.get_default_verify_paths()
    if file:
        _load_certificate_file(context, file)
    elif Path(system.openssl_cafile).is_file():
        context.load_verify_locations(cafile=system.openssl_cafile)
    if folders:
        _load_certificate_folders(context, folders)
    else:
        context.load_verify_locations(capath=system.openssl_capath)
    return context


def route_to(url: str) -> Route:
    """Read the environment's proxy and certificate variables for this URL.

    Raises Unavailable, with the variable's name, if one that the URL needs has a bad value.
    """
    parts = urlsplit(url)
    proxy = _proxy_for(parts)
    proxy_uses_tls = proxy is not None and urlsplit(proxy.url).scheme == "https"
    if parts.scheme != "https" and not proxy_uses_tls:
        return Route(proxy=proxy, tls=None)
    return Route(proxy=proxy, tls=_tls_context(_read("SSL_CERT_FILE"), _read("SSL_CERT_DIR")))
