"""`evald validate`."""

import click

from evald.command_line.common import config_option, start, warn

MAX_WARNINGS_SHOWN = 100


@click.command()
@config_option
def command() -> None:
    """Check the config, and report every fault with its file and line.

    Weak cases and schedules get a warning, which doesn't change the exit status.
    """
    from evald.analysis.lint import lint_suite
    from evald.config.load import load_project
    from evald.report.text import count

    suites = load_project(start().config, everything=True).suites.values()
    warnings = [each for suite in suites for each in lint_suite(suite)]
    for each in warnings[:MAX_WARNINGS_SHOWN]:
        warn(str(each))
    if len(warnings) > MAX_WARNINGS_SHOWN:
        warn(f"and {len(warnings) - MAX_WARNINGS_SHOWN} more.")
    cases = sum(len(suite.cases) for suite in suites)
    schedules = sum(len(suite.settings.schedules) for suite in suites)
    sizes = f"{count(len(suites), 'suite')}, {count(cases, 'case')}, {count(schedules, 'schedule')}"
    click.echo(f"The config is valid: {sizes}." + (f" {count(len(warnings), 'warning')}." if warnings else ""))
