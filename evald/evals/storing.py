"""`db=`: an eval becomes a finished run, which the pages and commands read like any other."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import URL, Connection

from evald.alerts.finish import finish_run
from evald.clock import utc_now
from evald.config.variables import register_url_secrets
from evald.evals.errors import WrongType
from evald.evals.graded import GradedCase
from evald.records.runs import RunOptions, RunRequest
from evald.redact import allow_name, sanitize, sanitize_value
from evald.store.database import Database
from evald.store.plans import Plan, store_target_definition
from evald.store.queue import start_in_foreground
from evald.store.results import PlacedTrial, add_results

# Apart from the config's suites and environments, whose status a script's results must not stand in for.
ENVIRONMENT = "python-api"
SUITE_PREFIX = "python:"


def _url_of(db: Any) -> str:
    if isinstance(db, str):
        return db
    url = db if isinstance(db, URL) else getattr(getattr(db, "db_engine", None), "url", None)
    if not isinstance(url, URL) or url.get_backend_name() not in ("sqlite", "postgresql"):
        raise WrongType(
            f"`db` should be a URL, or an Agno database on SQLite or PostgreSQL, not a {type(db).__name__}."
        )
    # evald connects with its own driver, whichever one the object uses.
    return url.set(drivername=url.get_backend_name()).render_as_string(hide_password=False)


def open_db(db: Any) -> Database:
    """Open the database that `db=` names. The caller closes it."""
    url = _url_of(db)
    register_url_secrets(url)
    return Database.open(url)


def _write(connection: Connection, request: RunRequest, graded: Sequence[GradedCase]) -> str:
    started = min((trial.started_at for each in graded for trial in each.trials), default=utc_now())
    run = start_in_foreground(connection, request, Plan([each.masked_case() for each in graded]), now=started)
    placed = []
    outcomes = []
    for position, each in enumerate(graded):
        version = store_target_definition(connection, sanitize_value({"type": "python", **each.agent_ids}))
        placed += [PlacedTrial(position, each.case.version, version, trial) for trial in each.trials]
        outcomes.append(each.result(position, target_version=version).outcome)
    add_results(connection, run, placed, outcomes)
    return finish_run(connection, run, None, now=utc_now()).id


def store(db: Any, graded: Sequence[GradedCase], *, name: str, made_by: str) -> str:
    """Store the cases as one finished run, in one transaction, and return its id."""
    options = RunOptions(confirm=False, notify=False, trials=max(len(each.trials) for each in graded) or 1)
    with open_db(db) as database, database.writing() as connection:
        # Again, as the database's password has only now been registered.
        for each in graded:
            each.case.keep_unmasked()
        allow_name(name)
        suite = sanitize(SUITE_PREFIX + name)
        request = RunRequest(suite=suite, environment=ENVIRONMENT, trigger="manual", options=options, reason=made_by)
        return _write(connection, request, graded)
