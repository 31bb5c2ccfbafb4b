"""`evald serve`, which runs the daemon."""

import click

from evald.command_line.common import config_option
from evald.command_line.daemon import become_daemon


@click.command()
@config_option
def command() -> None:
    """Run the daemon: scheduler, worker, notifier, API and pages."""
    become_daemon(serves=True)
