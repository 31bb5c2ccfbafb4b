"""`evald status`."""

import click

from evald.command_line.common import config_option, json_option, open_database, print_json, start


@click.command()
@json_option
@config_option
def command(as_json: bool) -> None:
    """Show last and next runs, open incidents and undelivered alerts."""
    from evald.clock import utc_now
    from evald.config.faults import ConfigError
    from evald.config.load import load_project
    from evald.config.project import Project
    from evald.report.status import print_status, read_status
    from evald.report.text import new_console

    settings = start()
    # A config that the daemon has rejected is just when its status is wanted.
    try:
        project = load_project(settings.config, cases_of=())
        fault = None
    except ConfigError as error:
        project = Project(folder=settings.config.parent)
        fault = error
    with open_database(settings).reading() as connection:
        status = read_status(connection, project, now=utc_now())
    if as_json:
        print_json(status.to_json())
    else:
        print_status(new_console(), status, with_suites=fault is None)
    if fault:
        raise fault
