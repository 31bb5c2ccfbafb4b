"""From suite names, files, tags and case names to the cases that are meant."""

from collections.abc import Sequence
from pathlib import Path

from evald.config.case import CaseConfig
from evald.config.load import load_project
from evald.config.load_suite import is_python
from evald.config.project import Project
from evald.config.suite import Suite
from evald.errors import EvaldError
from evald.fields import plain_name, tag_keys
from evald.redact import preview
from evald.suggestions import did_you_mean

Selection = list[tuple[Suite, list[CaseConfig]]]


def load_suites(config: Path, arguments: Sequence[str], environment: str | None = None) -> tuple[Project, list[Suite]]:
    """Each argument is a suite's name, the path of its file, or the path of an Agno evals file."""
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
    """A name that no case has is an error even beside others, because a typo would skip that case in silence."""
    known = {case.name for suite in suites for case in suite.cases} if names else set()
    if unknown := [name for name in names if plain_name(name) not in known]:
        raise EvaldError(f"No case is named {preview(unknown[0])}. {did_you_mean(unknown[0], sorted(known))}")
    selection = [(suite, cases) for suite in suites if (cases := suite.select(tags=tags, names=names))]
    if not selection:
        all_tags = sorted({tag for suite in suites for case in suite.cases for tag in case.tags})
        hint = (
            f" No case {'of those ' if names else ''}has the tag {preview(tags[0])}. {did_you_mean(tags[0], all_tags)}"
            if tags
            else ""
        )
        raise EvaldError(f"No cases selected.{hint}")
    return selection


def unused_tags(selection: Selection, tags: Sequence[str]) -> list[str]:
    used = tag_keys({tag for _, cases in selection for case in cases for tag in case.tags})
    return [tag for tag in tags if used.isdisjoint(tag_keys([tag]))]


def unselected_names(selection: Selection, names: Sequence[str]) -> list[str]:
    selected = {case.name for _, cases in selection for case in cases} if names else set()
    return [name for name in names if plain_name(name) not in selected]
