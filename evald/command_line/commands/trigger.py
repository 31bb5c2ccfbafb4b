"""`evald trigger`, which asks a running daemon for runs."""

import click

from evald.command_line.common import config_option, start, tag_option


@click.command(short_help="Ask a running daemon for runs.")
@click.argument("suites", nargs=-1, metavar="[SUITE]...")
@tag_option
@click.option("--reason", help="Why, such as the deploy's commit. It is stored, and shown in alerts.")
@click.option("--wait", is_flag=True, help="Wait for the runs to end, and exit as `evald run` does.")
@config_option
def command(suites: tuple[str, ...], tags: tuple[str, ...], reason: str | None, wait: bool) -> None:
    """Ask the daemon at EVALD_URL for a run of each SUITE. The default is every suite that has the tags."""
    import asyncio

    from evald.command_line.trigger import trigger

    status = asyncio.run(trigger(start(), suites, tags=tags, reason=reason, wait=wait))
    click.get_current_context().exit(status)
