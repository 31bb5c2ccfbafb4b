import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from evald.command_line.common import config_option, json_option, open_database, print_json, start, warn
from evald.errors import EvaldError

if TYPE_CHECKING:
    from evald.records.results import CaseDetail
    from evald.records.runs import Run
    from evald.store.database import Database

DEFAULT_LIMIT = 20
NO_LIMIT = 2**31 - 1

Results = Iterator[tuple["Run", "CaseDetail"]]


def _when(run: "Run") -> str:
    return f"{run.started_at or run.queued_at:%Y-%m-%d %H:%M:%S}"


def _runs(database: "Database", suite: str | None, limit: int) -> tuple[list[Any], list[dict[str, Any]]]:
    from evald.report.summary import counts_in_words
    from evald.report.text import status_text
    from evald.store.runs import list_runs

    with database.reading() as connection:
        runs = list_runs(connection, suite=suite, limit=limit)
    rows = [
        {
            "Run": run.id[:8],
            "Started (UTC)": _when(run),
            "Suite": run.suite,
            "Trigger": run.trigger,
            "Status": status_text(run.summary["status"] if run.summary and run.state == "finished" else run.state),
            "Cases": counts_in_words(run.summary) if run.summary else "",
        }
        for run in runs
    ]
    return [run.to_json() for run in runs], rows


def _results_of_runs(database: "Database", suite: str | None, limit: int) -> Results:
    from evald.store.results import stream_results
    from evald.store.runs import list_runs

    with database.reading() as connection:
        runs = list_runs(connection, suite=suite, limit=limit)
    return ((run, result) for run in runs for result in stream_results(database, run))


def _results_of_case(database: "Database", name: str, suite: str | None, limit: int) -> Results:
    """A page at a time, so that a slow reader of the output holds no transaction open."""
    from evald.redact import allow_name
    from evald.store.results import PAGE, case_history, case_results

    allow_name(name)
    before = None
    while limit:
        with database.reading() as connection:
            page = [
                (run, case_results(connection, run, after=outcome.position - 1, limit=1)[0])
                for run, outcome in case_history(connection, name, suite=suite, limit=min(limit, PAGE), before=before)
            ]
        yield from page
        if len(page) < PAGE:
            return
        before, limit = page[-1][0].seq, limit - PAGE


def _export(database: "Database", name: str | None, suite: str | None, limit: int) -> None:
    from evald.report.csv_file import write_csv

    results = (
        _results_of_runs(database, suite, limit) if name is None else _results_of_case(database, name, suite, limit)
    )
    try:
        written = write_csv(results, sys.stdout.buffer)
    except BrokenPipeError:
        raise  # As with `| head`, which click ends quietly.
    except OSError as error:
        # Or Python tries the rest again as it exits.
        with suppress(OSError):
            sys.stdout.close()
        raise EvaldError(f"The export is incomplete: {error.strerror}.") from None
    if not written:
        warn("Nothing stored matches that." if name or suite else "There are no results yet.")


def _case(database: "Database", name: str, suite: str | None, limit: int) -> tuple[list[Any], list[dict[str, Any]]]:
    from evald.redact import one_line
    from evald.report.text import status_text

    as_json, rows = [], []
    for run, result in _results_of_case(database, name, suite, limit):
        outcome = result.outcome
        about = {key: value for key, value in run.to_json().items() if key in ("environment", "trigger", "started_at")}
        as_json.append({"run_id": run.id, **about, **result.to_json()})
        rows.append(
            {
                "Run": run.id[:8],
                "Started (UTC)": _when(run),
                "Suite": run.suite,
                "Status": status_text(outcome.status),
                "Passed": f"{outcome.trials_passed}/{outcome.trials}",
                "Model": outcome.model or "",
                "Reason": one_line(outcome.reason or "", 120),
            }
        )
    return as_json, rows


@click.command()
@click.option("--name", metavar="CASE", help="Show this case's results instead of runs.")
@click.option("--suite", help="Only this suite.")
@click.option(
    "--limit", type=click.IntRange(1, NO_LIMIT), help=f"How many runs. Default: {DEFAULT_LIMIT}, or all with --csv."
)
@click.option("--csv", "as_csv", is_flag=True, help="Print a row for each case of each run, for a spreadsheet.")
@json_option
@config_option
def command(name: str | None, suite: str | None, limit: int | None, as_csv: bool, as_json: bool) -> None:
    """List past runs, or one case's results, newest first."""
    from evald.report.text import new_console, table_of

    if as_csv and as_json:
        raise click.UsageError("Give --csv or --json, not both.")
    database = open_database(start())
    if as_csv:
        _export(database, name, suite, limit or NO_LIMIT)
        return
    limit = limit or DEFAULT_LIMIT
    data, rows = _runs(database, suite, limit) if name is None else _case(database, name, suite, limit)
    if as_json:
        print_json(data)
    elif rows:
        new_console().print(table_of(rows))
    else:
        click.echo("Nothing stored matches that." if name or suite else "No runs yet. `evald run` makes one.")
