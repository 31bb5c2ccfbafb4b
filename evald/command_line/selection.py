"""From suite names, files, tags and case names to the cases that are meant."""

from collections.abc import Sequence
from pathlib import Path

from evald.command_line.common import warn
from evald.config.case import CaseConfig
from evald.config.load import load_project
from evald.config.load_suite import is_python
from evald.config.project import Project
from evald.config.selection import CaseFilter
from evald.config.suite import Suite
from evald.errors import EvaldError

Selection = list[tuple[Suite, list[CaseConfig]]]


def load_suites(config: Path, arguments: Sequence[str], environment: str | None = None) -> tuple[Project, list[Suite]]:
    """The config, and the suites that the arguments name: by name, by file, or as an evals file."""
    files = list({Path(argument).resolve(): Path(argument) for argument in arguments if is_python(argument)}.values())
    if missing := [file for file in files if not file.is_file()]:
        raise EvaldError(f"There is no file {missing[0]}.")
    named = {name: str(Path(name).resolve()) for name in arguments if not is_python(name)}
    cases_of = {*named, *named.values()} if arguments else None
    project = load_project(config, cases_of=cases_of, environment=environment, evals_files=files)
    if not arguments:
        return project, list(project.suites.values())
    by_path = {str(suite.file.resolve()): suite for suite in project.suites.values()}
    chosen = [project.suites.get(name) or by_path.get(path) or project.suite(name) for name, path in named.items()]
    chosen += [by_path[str(file.resolve())] for file in files]
    return project, list({suite.name: suite for suite in chosen}.values())


def select(suites: Sequence[Suite], *, tags: Sequence[str], names: Sequence[str]) -> Selection:
    """Each suite that has wanted cases, with those cases. Raises if there are none, and warns of unused tags."""
    wanted = CaseFilter(tags=tags, names=names)
    wanted.require([case for suite in suites for case in suite.cases])
    selection = [(suite, wanted.apply(suite.cases)) for suite in suites]
    for warning in wanted.warnings([case for _, cases in selection for case in cases]):
        warn(warning)
    return [(suite, cases) for suite, cases in selection if cases]
