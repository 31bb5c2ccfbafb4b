"""`evald schedule`."""

from datetime import UTC, datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

import click

from evald.command_line.common import config_option, json_option, print_json, start, warn

if TYPE_CHECKING:
    from evald.config.settings import Settings
    from evald.records.suites import SchedulePreview


def _moment(_: click.Context, __: click.Parameter, text: str | None) -> datetime:
    try:
        moment = datetime.fromisoformat(text.strip().upper()) if text else datetime.now(UTC)
    except ValueError:
        raise click.BadParameter("write an ISO 8601 time, such as 2027-01-05T06:00:00Z") from None
    if not 1970 <= moment.year <= 9000:
        raise click.BadParameter("the year should be from 1970 to 9000")
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _overrides(settings: "Settings") -> Any:
    """What was switched from the pages or the API. This command makes no database, and works without one."""
    from evald.store.database import Database, DatabaseUnavailable
    from evald.store.schedules import schedule_states

    with Database(settings.database_url) as unopened:
        if unopened.file and not unopened.file.exists():
            return {}
    try:
        with Database.open(settings.database_url) as database, database.reading() as connection:
            return schedule_states(connection)
    except DatabaseUnavailable as error:
        warn(f"`enabled` is what the files say, without any stored override. {error}")
        return {}


def _print(schedule: "SchedulePreview", *, enabled_in_file: bool) -> None:
    from zoneinfo import ZoneInfo

    from evald.clock import iso
    from evald.redact import printable

    label = f"{schedule.suite} {schedule.name or ''}".strip()
    cases = f"tags: {' '.join(schedule.tags)}" if schedule.tags else "all cases"
    line = f"{label}: {schedule.description} ({schedule.cron}, {schedule.timezone}, {cases})"
    if not schedule.enabled:
        line += " [disabled]"
    if schedule.enabled != enabled_in_file:
        line += " [overrides the file]"
    click.echo(printable(line))
    for slot in schedule.next:
        click.echo(f"  {slot.astimezone(ZoneInfo(schedule.timezone)):%a %Y-%m-%d %H:%M:%S %Z}  {iso(slot)}")


@click.command()
@click.option(
    "--after", callback=_moment, metavar="ISO", help="Start from this time, in UTC unless it says. Default: now."
)
@click.option("--count", type=click.IntRange(1, 10_000), default=5, show_default=True, help="Fire times per schedule.")
@json_option
@config_option
def command(after: datetime, count: int, as_json: bool) -> None:
    """Show each schedule in words, with its coming fire times."""
    from evald.config.load import load_project
    from evald.records.suites import SchedulePreview
    from evald.store.schedules import is_enabled

    settings = start()
    suites = load_project(settings.config, cases_of=()).suites.values()
    states = _overrides(settings)
    previews = []
    for suite in suites:
        for schedule in suite.settings.schedules:
            preview = SchedulePreview(
                suite=suite.name,
                cron=schedule.cron,
                timezone=schedule.timezone,
                description=schedule.times.in_words(),
                tags=schedule.tags,
                enabled=is_enabled(states, suite, schedule),
                name=schedule.name,
                next=list(islice(schedule.times.slots_after(after), count)),
            )
            previews.append(preview)
            if not as_json:
                _print(preview, enabled_in_file=schedule.enabled)
    if as_json:
        print_json([preview.to_json() for preview in previews])
    elif not previews:
        click.echo('No suite has a schedule. Add `schedules: [{cron: "0 6 * * *"}]` to one.')
