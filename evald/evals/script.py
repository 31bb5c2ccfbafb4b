"""What an evals file does when it is run as a script: its flags, its output and its exit status."""

import argparse
import asyncio
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from evald.config.selection import CaseFilter
from evald.errors import EvaldError
from evald.evals.asking import described
from evald.evals.base import write_json
from evald.evals.case import Case
from evald.evals.case_run import CaseRun
from evald.evals.suite import labelled, run_all
from evald.redact import printable
from evald.report.progress import CompactProgress, VerboseProgress
from evald.report.summary import print_unstored_summary
from evald.report.text import new_console, plain, table_of


def _parser(default_timeout: float) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Run these cases. `evald run FILE` adds retries, trials and reports.")
    parser.add_argument("--name", action="append", default=[], help="Only the case with this name. Repeatable.")
    parser.add_argument("--tag", action="append", default=[], help="Only cases with this tag. Repeatable.")
    parser.add_argument("--timeout", type=float, default=default_timeout, help="Seconds, for cases that set none.")
    parser.add_argument("--json-output", type=Path, metavar="FILE", help="Write the results as JSON.")
    parser.add_argument("--list", action="store_true", help="List the selected cases, and run nothing.")
    parser.add_argument("-v", "--verbose", action="store_true", help="Show each case in full, as it runs.")
    return parser


def _selected(cases: Sequence[Case], arguments: argparse.Namespace) -> list[Case]:
    wanted = CaseFilter(tags=arguments.tag, names=arguments.name)
    candidates = labelled(cases)
    wanted.require(candidates)
    selected = wanted.apply(candidates)
    for warning in wanted.warnings(selected):
        print(printable(f"warning: {warning}"), file=sys.stderr)
    return [each.case for each in selected]


def _list(runs: Sequence[CaseRun]) -> dict[str, Any]:
    rows = []
    listed = []
    for run in runs:
        case = run.config
        ids = {"agent_id": run.result.agent_id, "team_id": run.result.team_id}
        listed.append({"name": case.name, **ids, "tags": case.tags, "timeout_seconds": case.timeout_seconds})
        cells = (case.name, ids["agent_id"] or ids["team_id"], ", ".join(case.tags), f"{case.timeout_seconds:g} s")
        rows.append(dict(zip(("Case", "Target", "Tags", "Timeout"), cells, strict=True)))
    new_console().print(table_of(rows, "Eval Cases"))
    return {"cases": listed}


async def _connect(toolkit: Any, connections: AsyncExitStack) -> None:
    """One that is already connected is someone else's to close."""
    if getattr(toolkit, "initialized", False):
        return
    label = f"The MCP toolkit {getattr(toolkit, 'name', type(toolkit).__name__)}"
    connections.push_async_callback(toolkit.close)
    try:
        await toolkit.connect()
    except (Exception, asyncio.CancelledError) as error:
        # The MCP client reports a server that it can't reach as a cancellation that no one asked for.
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise EvaldError(f"{label} can't connect: {described(error)}") from None
    # Without its tools, an agent would give wrong answers that aren't its fault.
    if not getattr(toolkit, "initialized", True):
        raise EvaldError(f"{label} did not connect.")


async def _run(runs: Sequence[CaseRun], *, db: Any, mcp_tools: Sequence[Any], verbose: bool) -> dict[str, Any]:
    console = new_console()
    async with AsyncExitStack() as connections:
        for toolkit in mcp_tools:
            await _connect(toolkit, connections)
        with VerboseProgress(console) if verbose else CompactProgress(console, total=len(runs)) as observer:
            suite = await run_all(runs, db=db, hooks={}, observer=observer)
    print_unstored_summary(console, [run.graded().result() for run in runs])
    if suite.run_id:
        console.print(plain(f"Run {suite.run_id}", "dim"))
    return suite.to_dict()


async def main(
    cases: Sequence[Case],
    *,
    db: Any,
    judge_model: Any,
    default_timeout: float,
    argv: Sequence[str] | None,
    mcp_tools: Sequence[Any] | None,
) -> int:
    """Run the cases that the arguments select, and return the exit status."""
    try:
        arguments = _parser(default_timeout).parse_args(argv)
    except SystemExit as leaving:
        return 2 if leaving.code else 0
    try:
        selected = _selected(cases, arguments)
        runs = [CaseRun(case, default_timeout=arguments.timeout, judge_model=judge_model) for case in selected]
        if arguments.list:
            report = _list(runs)
        else:
            report = await _run(runs, db=db, mcp_tools=mcp_tools or (), verbose=arguments.verbose)
        if arguments.json_output:
            write_json(arguments.json_output, report)
    except EvaldError as error:
        print(printable(str(error)), file=sys.stderr)
        return 2
    return 0 if arguments.list or report["summary"]["status"] == "PASS" else 1
