"""`evald validate`."""

import click

from evald.command_line.common import config_option, start, warn_of_config

MAX_WARNINGS_SHOWN = 100


@click.command()
@config_option
def command() -> None:
    """Check the config, and report every fault with its file and line.

    Doubtful values, weak cases and weak schedules get a warning, which doesn't change the exit status. So does the
    `object` of a python target, if it can't be imported or is of no known kind.
    """
    from evald.analysis.lint import lint_suite
    from evald.analysis.misspelt_tools import misspelt_tools
    from evald.analysis.python_objects import object_warnings
    from evald.config.load import load_project
    from evald.config.suite import warnings_of
    from evald.report.text import count

    settings = start()
    project = load_project(settings.config, everything=True)
    suites = project.suites.values()
    warnings = object_warnings(settings.config)
    warnings += warnings_of(suites) + [each for suite in suites for each in lint_suite(suite)]
    warnings += misspelt_tools(project, settings.database_url)
    warn_of_config(warnings, limit=MAX_WARNINGS_SHOWN)
    cases = sum(len(suite.cases) for suite in suites)
    schedules = sum(len(suite.settings.schedules) for suite in suites)
    sizes = f"{count(len(suites), 'suite')}, {count(cases, 'case')}, {count(schedules, 'schedule')}"
    click.echo(f"The config is valid: {sizes}." + (f" {count(len(warnings), 'warning')}." if warnings else ""))
