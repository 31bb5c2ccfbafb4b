"""`evald probe`, which shows what evald can read of a target."""

from pathlib import Path

import click

from evald.command_line.common import config_option, json_option, start


def _pairs(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in value for value in values):
        raise click.BadParameter("write it as KEY=VALUE.")
    return dict(value.split("=", 1) for value in values)


@click.command(short_help="Show what evald can read of a target.")
@click.argument("target")
@click.option("--input", "text", help="Ask this, and test the session in another conversation.")
@click.option("--context", multiple=True, callback=_pairs, metavar="KEY=VALUE", help="As in a case. Repeatable.")
@click.option(
    "--timeout", type=click.IntRange(1, 86_400), default=120, show_default=True, help="Seconds for a conversation."
)
@click.option(
    "--python", type=click.Path(exists=True, dir_okay=False, path_type=Path), help="The interpreter for `module:name`."
)
@json_option
@config_option
def command(
    target: str, text: str | None, context: dict[str, str], timeout: int, python: Path | None, as_json: bool
) -> None:
    """Send a target two turns, and show its answers and calls as evald reads them.

    TARGET is a name or ENVIRONMENT/NAME from evald.yaml, or else a URL or `module:name`, which need no config.
    If its format is wrong, other requests are tried, and the config that fits is printed. No hook runs, and nothing
    is stored. The exit status is 1 if there was no answer.
    """
    from evald.command_line.probe import probe

    found = probe(start(), target, text=text, context=context, timeout=timeout, python=python, as_json=as_json)
    if found.output is None:
        click.get_current_context().exit(1)
