"""`evald suggest`, which lists tools that no case covers, or writes new cases."""

from pathlib import Path

import click

from evald.command_line.common import config_option, json_option, start


@click.command(short_help="List tools that no case covers, or pin a run's tool calls.")
@click.argument("suites", nargs=-1, metavar="[SUITE]...")
@click.option("--from-run", metavar="RUN", help="Write cases that expect the tool calls which this run made.")
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The new file for --from-run. Default: SUITE-pinned.yaml, beside the run's suite.",
)
@json_option
@config_option
def command(suites: tuple[str, ...], from_run: str | None, output: Path | None, as_json: bool) -> None:
    """List the targets' tools that no case expects, or with --from-run, write a run's tool calls as new cases.

    AgentOS, `openai` and Agno targets can list their tools. No file is ever replaced.
    """
    from evald.command_line.suggest import list_uncovered, pin_run

    if from_run is None and output:
        raise click.UsageError("--output needs --from-run.")
    if from_run is not None and suites:
        raise click.UsageError("--from-run takes no SUITE: the run has its own.")
    if from_run is None:
        status = list_uncovered(start(), suites, as_json=as_json)
        click.get_current_context().exit(status)
    pin_run(start(), from_run, output, as_json=as_json)
