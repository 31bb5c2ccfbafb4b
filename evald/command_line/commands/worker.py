"""`evald worker`, which runs one more worker."""

import click

from evald.command_line.common import config_option
from evald.command_line.daemon import become_daemon


@click.command()
@config_option
def command() -> None:
    """Run one more worker, on PostgreSQL."""
    become_daemon(serves=False)
