"""What evald needs of PostgreSQL alone: connection parameters, and a view of the other evald processes' sessions."""

import re
from collections.abc import Sequence
from typing import Any

from sqlalchemy import URL, Connection, text

from evald.store.tables import REVISION

# It holds the schema, so that an upgrade can see the sessions of an older evald. With schema 0001 it is `evald`.
APPLICATION_NAME = f"evald-{REVISION}"
DEFAULT_OPTIONS = {
    "application_name": APPLICATION_NAME,
    "connect_timeout": 5,
    # A server that vanishes without closing its connections is noticed in about 20 s, not in two hours.
    "keepalives_idle": 10,
    "keepalives_interval": 3,
    "keepalives_count": 3,
    "tcp_user_timeout": 20_000,
}
PING_SECONDS = 2

_HOST_AND_PORT = re.compile(r"(?P<host>[\w.-]*):(?P<port>\d*)")
_END_FROZEN_TRANSACTIONS = text("""
    SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND usename = current_user AND application_name = :name
        AND xact_start IS NOT NULL AND wait_event IN ('ClientRead', 'ClientWrite')
        AND (backend_xid IS NOT NULL OR pid IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory'))
        AND state_change < now() - make_interval(secs => :seconds)
""")
_OLDER_SESSIONS = text("""
    SELECT pid FROM pg_stat_activity
    WHERE datname = current_database() AND application_name ~ '^evald(-[0-9]{4})?$' AND application_name <> :name
        AND application_name <> current_setting('application_name')
    ORDER BY pid
""")


def default_options(url: URL) -> dict[str, Any]:
    """evald's connection options, without those that the URL sets itself."""
    return {key: value for key, value in DEFAULT_OPTIONS.items() if key not in url.query}


def _hosts_and_ports(addresses: Sequence[str]) -> dict[str, str]:
    """SQLAlchemy's URLs may say `?host=a:5432&host=b:5433`, where libpq wants a list of hosts and one of ports."""
    hosts = []
    ports = []
    for address in addresses:
        match = _HOST_AND_PORT.fullmatch(address)
        hosts.append(match["host"] if match else address)
        ports.append(match["port"] if match else "")
    if any(ports):
        return {"host": ",".join(hosts), "port": ",".join(ports)}
    return {"host": ",".join(hosts)}


def connection_parameters(url: URL) -> dict[str, Any]:
    """The URL as libpq's keywords, for the connections that SQLAlchemy doesn't open."""
    parameters = default_options(url)
    parameters.update(url.translate_connect_args(username="user", database="dbname"))
    parameters.update(url.query)
    if "host" in url.query:
        parameters.update(_hosts_and_ports(url.normalized_query["host"]))
    return parameters


def server_is_absent(url: URL) -> bool:
    """Whether the server is down or still starting."""
    from psycopg import ProgrammingError, conninfo, pq

    parameters = connection_parameters(url)
    if "connect_timeout" not in url.query:
        parameters["connect_timeout"] = PING_SECONDS
    try:
        address = conninfo.make_conninfo(**parameters)
    except ProgrammingError:
        return False
    return pq.Ping(pq.PGconn.ping(address.encode())) in (pq.Ping.NO_RESPONSE, pq.Ping.REJECT)


def end_frozen_transactions(connection: Connection, seconds: float) -> None:
    """End the transactions of evald processes that hold locks and have been silent for `seconds`.

    Nobody could take over their work otherwise. A transaction that has only read is in nobody's way, and may belong
    to a command that is busy with something else.
    """
    connection.execute(_END_FROZEN_TRANSACTIONS, {"name": APPLICATION_NAME, "seconds": seconds})


def older_sessions(connection: Connection) -> list[int]:
    """The server's process ids for the sessions that an evald with another schema has open in this database."""
    return list(connection.scalars(_OLDER_SESSIONS, {"name": APPLICATION_NAME}))
