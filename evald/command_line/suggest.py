"""What `evald suggest` does."""

import asyncio
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from evald.analysis.coverage import Coverage, coverage
from evald.analysis.snapshot import PINNED_TAG, CaseSnapshot, snapshots_of
from evald.analysis.snapshot_file import snapshot_yaml
from evald.command_line.common import open_database, print_json, warn
from evald.command_line.new_file import write_new
from evald.command_line.selection import load_suites
from evald.config.faults import ConfigError
from evald.config.load import load_project
from evald.config.project import Project
from evald.config.settings import Settings
from evald.config.suite import Suite
from evald.errors import EvaldError
from evald.records.runs import Run
from evald.redact import one_line, printable, sanitize_value
from evald.report.text import count
from evald.store.runs import find_run
from evald.transport.http import HttpClient


def _in_words(found: Coverage) -> str:
    if found.error:
        return f"its tools could not be listed: {found.error}"
    if found.tools is None:
        return "it can't list its tools. `evald suggest --from-run RUN` pins those that a run called."
    if not found.uncovered:
        return "every tool is expected by some case." if found.tools else "it has no tools."
    names = "".join(f"\n  {one_line(name)}" for name in found.uncovered)
    return f"no case expects {len(found.uncovered)} of its {count(len(found.tools), 'tool')}:{names}"


def list_uncovered(settings: Settings, names: Sequence[str], *, as_json: bool) -> int:
    """Print the tools that no case expects, and return the exit status."""
    project, suites = load_suites(settings.config, names)

    async def ask() -> list[Coverage]:
        async with HttpClient() as http:
            return await coverage(project, suites, http, with_unused=not names)

    targets = asyncio.run(ask())
    if as_json:
        print_json(sanitize_value([each.to_json() for each in targets]))
    else:
        for each in targets:
            click.echo(printable(f"{each.target} ({each.environment}): {_in_words(each)}"))
    return int(any(each.error for each in targets))


def _numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))


def _free_path(project: Project, run: Run) -> Path:
    suite = project.suites.get(run.suite)
    beside = suite.file if suite else next((each.file for each in project.suites.values()), project.folder / "a.yaml")
    stem = f"{beside.stem if suite else 'run-' + run.id[:8]}-{PINNED_TAG}"
    paths = (beside.with_stem(name) for name in _numbered(stem))
    return next(path for path in paths if not os.path.lexists(path))


def _movable(snapshot: CaseSnapshot, suite: Suite | None, folder: Path) -> CaseSnapshot:
    """A command or a function is found from its case's file, so a case with such a hook can't leave that folder."""
    hooks = [snapshot.keys[key] for key in ("setup", "teardown") if snapshot.keys and key in snapshot.keys]
    home = suite and suite.places.get(snapshot.outcome.name, suite).file.parent.resolve()
    if any("url" not in hook for hook in hooks) and home != folder.resolve():
        return replace(snapshot, keys=None, why_not="its hooks would not be found from the new file's folder")
    return snapshot


def _suite_settings(project: Project, run: Run, path: Path) -> dict[str, Any]:
    suite = project.suites.get(run.suite)
    carried = suite.settings.model_dump(include={"timeout_seconds", "retry"}, exclude_defaults=True) if suite else {}
    if run.options.timeout_seconds:
        carried["timeout_seconds"] = run.options.timeout_seconds
    name = next(name for name in _numbered(path.stem.strip()) if name not in project.suites)
    return {"name": name, "environment": run.environment, **carried}


def _left_out(snapshots: Sequence[CaseSnapshot]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for snapshot in snapshots:
        if snapshot.why_not:
            by_reason.setdefault(snapshot.why_not, []).append(snapshot.outcome.name)
    return [
        f"{count(len(names), 'case')} left out ({one_line(', '.join(names), 200)}): {why}."
        for why, names in by_reason.items()
    ]


def pin_run(settings: Settings, run_id: str, output: Path | None, *, as_json: bool) -> None:
    """Write a new suite whose cases expect the tool calls that a run made."""
    if output and output.suffix not in (".yaml", ".yml"):
        raise EvaldError("--output should end in .yaml, as the new file is a suite.")
    with open_database(settings).reading() as connection:
        run = find_run(connection, run_id)
        project = load_project(settings.config, cases_of={run.suite})
        suite = project.suites.get(run.suite)
        path = output or _free_path(project, run)
        snapshots = [
            _movable(snapshot, suite, path.parent)
            for snapshot in snapshots_of(connection, run, suite.cases if suite else ())
        ]
    if not (kept := [snapshot for snapshot in snapshots if snapshot.keys]):
        raise EvaldError(" ".join([f"Run {run.id[:8]} has no tool calls to pin.", *_left_out(snapshots)]))
    head = _suite_settings(project, run, path)
    write_new(path, snapshot_yaml(run, head, kept).encode())
    try:
        is_found = head["name"] in load_project(settings.config, cases_of={head["name"]}).suites
    except ConfigError as error:
        path.unlink()
        raise EvaldError(f"Nothing was written, because the cases don't fit today's config:\n{error}") from None
    for line in _left_out(snapshots):
        warn(line)
    if failed := [snapshot.outcome.name for snapshot in kept if not snapshot.outcome.passed]:
        warn(f"these did not pass in the run, so their calls may be wrong: {one_line(', '.join(failed), 200)}.")
    if not is_found:
        warn("`suites` in evald.yaml doesn't match the new file. Add it there to run it.")
    shown = os.path.relpath(path)
    if as_json:
        print_json(
            {
                "file": shown,
                "suite": head["name"],
                "cases": [snapshot.keys["name"] for snapshot in kept if snapshot.keys],
            }
        )
    else:
        click.echo(printable(f"Wrote {count(len(kept), 'case')} to {shown}, as the suite `{head['name']}`."))
