"""Where things stand: last and next runs, open incidents, undelivered alerts."""

from datetime import datetime
from typing import Any

from rich.console import Console
from sqlalchemy import Connection

from evald.clock import iso
from evald.config.project import Project
from evald.redact import one_line
from evald.report.summary import counts_in_words
from evald.report.text import plain, status_text, table_of
from evald.store import daemon_state, incidents, outbox, runs
from evald.store.schedules import is_enabled, schedule_states

MAX_ROWS = 100


def read_status(connection: Connection, project: Project, *, now: datetime) -> dict[str, Any]:
    states, unended, suites = schedule_states(connection), runs.unended_runs(connection), []
    for suite in project.suites.values():
        last = runs.last_finished_run(connection, suite.name, suite.environment)
        slots = [each.times.next_after(now) for each in suite.settings.schedules if is_enabled(states, suite, each)]
        suites.append(
            {
                "suite": suite.name,
                "environment": suite.environment,
                "last_run": last and last.to_json(),
                "next_run": iso(min(filter(None, slots), default=None)),
                "unended_runs": [run.to_json() for run in unended if run.suite == suite.name],
            }
        )
    rejected = daemon_state.rejected_config(connection)
    return {
        "suites": suites,
        "incidents": [each.to_json() for each in incidents.open_incidents(connection)],
        "undelivered": [each.to_json() for each in outbox.undelivered(connection, limit=MAX_ROWS)],
        "rejected_config": rejected and {"at": iso(rejected[0]), "faults": rejected[1]},
    }


def _time(moment: str | None, otherwise: str = "") -> str:
    return moment[:19].replace("T", " ") if moment else otherwise


def _suite_row(suite: dict[str, Any]) -> dict[str, Any]:
    last = suite["last_run"]
    return {
        "Suite": suite["suite"],
        "Last run (UTC)": _time(last and last["finished_at"], "never"),
        "Result": status_text(last["summary"]["status"]) + f" {counts_in_words(last['summary'])}" if last else "",
        "Now": ", ".join(sorted({run["state"] for run in suite["unended_runs"]})),
        "Next run (UTC)": _time(suite["next_run"], "not scheduled"),
    }


def _incident_row(incident: dict[str, Any]) -> dict[str, Any]:
    return {
        "Suite": f"{incident['suite']} on {incident['environment']}",
        "Case": incident["name"] or "(the whole run)",
        "Kind": incident["kind"],
        "Since (UTC)": _time(incident["opened_at"]),
        "Reason": one_line(incident["reason"], 160),
    }


def _delivery_row(delivery: dict[str, Any]) -> dict[str, Any]:
    return {
        "Channel": delivery["channel"],
        "Event": delivery["type"],
        "Since (UTC)": _time(delivery["created_at"]),
        "State": f"{delivery['state'].replace('_', ' ')}, tried {delivery['attempts']}×",
        "Last error": one_line(delivery["last_error"] or "", 120),
    }


def print_status(console: Console, status: dict[str, Any], *, with_suites: bool = True) -> None:
    sections = (
        ("Suites", status["suites"], _suite_row),
        ("Open incidents", status["incidents"], _incident_row),
        ("Undelivered alerts", status["undelivered"], _delivery_row),
    )
    for title, items, row in sections if with_suites else sections[1:]:
        console.print(table_of([row(item) for item in items[:MAX_ROWS]], title) if items else f"No {title.lower()}.")
        console.print(f"{len(items) - MAX_ROWS} more are in --json.\n" if len(items) > MAX_ROWS else "")
    if rejected := status["rejected_config"]:
        console.print(
            plain(f"The daemon rejected a reload at {_time(rejected['at'])} UTC, and kept its old config:", "red")
        )
        console.print(plain("\n".join(rejected["faults"])), soft_wrap=True)
