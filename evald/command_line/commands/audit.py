"""`evald audit`, which finds the checks that can't fail."""

import click

from evald.command_line.common import config_option, json_option, start, tag_option


@click.command(short_help="Find the checks that can't fail.")
@click.argument("suites", metavar="[SUITE]...", nargs=-1)
@tag_option
@click.option("--name", "names", multiple=True, help="Only the case with this name. Repeatable.")
@click.option(
    "--max-judgings",
    type=click.IntRange(0, 1_000_000),
    default=200,
    show_default=True,
    help="Judgings in all. 0 leaves the judge alone.",
)
@json_option
@config_option
def command(
    suites: tuple[str, ...], tags: tuple[str, ...], names: tuple[str, ...], max_judgings: int, as_json: bool
) -> None:
    """Damage each case's last passing transcript, and report what its checks don't notice.

    It never calls the agent, and runs no hook. It does run a case's own `checks`, and asks the judge within a budget.
    The exit status is 1 if a check caught none of the damage aimed at it.
    """
    from evald.command_line.audit import audit

    found = audit(start(), suites, tags=tags, names=names, max_judgings=max_judgings, as_json=as_json)
    if any(case.can_fail is False for case in found):
        click.get_current_context().exit(1)
