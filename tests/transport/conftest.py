import base64
import contextlib
import os
import select
import socket
import socketserver
import ssl
import subprocess
import threading
from urllib.parse import urlsplit

import pytest

from tests.support.needs import program
from tests.support.servers import completion


class _ProxyHandler(socketserver.StreamRequestHandler):
    # Unbuffered, so that reading the head takes none of the body.
    rbufsize = 0

    def handle(self):
        head = []
        while (line := self.rfile.readline()).strip():
            head.append(line)
        method, target, _ = head[0].decode().split()
        address = urlsplit(f"//{target}" if method == "CONNECT" else target)
        self.server.ports.append(address.port)
        if self.server.login and base64.b64encode(self.server.login.encode()) not in b"".join(head):
            self.wfile.write(b"HTTP/1.1 407 Login needed\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
            self.rfile.read()
            return
        with socket.create_connection(("127.0.0.1", address.port)) as upstream:
            if method == "CONNECT":
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            else:
                upstream.sendall(b"".join(head) + b"\r\n")
            with contextlib.suppress(ConnectionError):
                self._relay(upstream)

    def _relay(self, upstream):
        other_end = {self.connection: upstream, upstream: self.connection}
        while True:
            for source in select.select(list(other_end), [], [])[0]:
                data = source.recv(65536)
                if not data:
                    return
                other_end[source].sendall(data)


class LoopbackProxy(socketserver.ThreadingTCPServer):
    """An HTTP proxy that reaches loopback only. It records the port of each request, and may require a login."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.address = f"127.0.0.1:{self.server_address[1]}"
        self.ports = []
        self.login = None


@pytest.fixture(autouse=True)
def _no_network_variables(monkeypatch):
    for name in list(os.environ):
        if name.upper().endswith("_PROXY") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


@pytest.fixture
def proxy():
    with LoopbackProxy() as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1, in a folder that SSL_CERT_DIR can name. Its key is beside it."""
    folder = tmp_path_factory.mktemp("certificates")
    openssl = program("openssl")
    request = "req -x509 -newkey rsa:2048 -nodes -days 2 -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([openssl, *request.split(), "-keyout", "own.key", "-out", "own.pem"], cwd=folder, check=True)
    subprocess.run([openssl, "rehash", folder], check=True)
    return folder / "own.pem"


@pytest.fixture
def plain_server(new_server):
    return new_server(completion("ok"))


@pytest.fixture
def tls_server(new_server, certificate):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, certificate.with_suffix(".key"))
    server = new_server(completion("ok"))

    def accept_with_tls():
        connection, address = server.socket.accept()
        return context.wrap_socket(connection, server_side=True), address

    server.get_request = accept_with_tls
    server.url = server.url.replace("http:", "https:")
    return server
