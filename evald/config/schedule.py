"""When a suite runs by the clock."""

from typing import Annotated
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, field_validator

from evald.cron import Cron
from evald.fields import ConfigModel, InvalidValue, Name, Names, Text
from evald.redact import preview
from evald.suggestions import did_you_mean


def _known_zone(name: str) -> str:
    try:
        return ZoneInfo(name).key
    except (ValueError, LookupError, OSError):
        zones = sorted(available_timezones())
    wanted = name.strip().replace(" ", "_").casefold()
    for zone in zones:
        if zone.casefold() == wanted:
            return zone
    raise InvalidValue(f"{preview(name)} isn't an IANA time zone", did_you_mean(name, zones))


TimeZone = Annotated[Text, AfterValidator(_known_zone)]


class Schedule(ConfigModel):
    """A cron expression, and the cases that it runs."""

    cron: Text
    """Minute, hour, day, month and weekday, as in Debian's cron; or a nickname such as `@daily`."""
    timezone: TimeZone = "UTC"
    """The IANA time zone that `cron` is read in."""
    tags: Names = ()
    """Runs the cases that have any of these tags. Default: all cases."""
    name: Name | None = None
    """Tells it from the suite's other schedules, even after its times are edited."""
    enabled: bool = True
    """Whether it runs. The pages and the API can override this."""

    @field_validator("cron")
    @classmethod
    def _is_cron(cls, expression: str) -> str:
        try:
            Cron(expression).in_words()
        except ValueError as error:
            suggestion = 'Write minute, hour, day, month and weekday, such as "0 6 * * mon-fri", or @daily.'
            raise InvalidValue(f"{preview(expression)} isn't a cron expression: {error}", suggestion) from None
        return " ".join(expression.split())

    @property
    def key(self) -> str:
        """What tells it from the suite's other schedules, across restarts."""
        return self.name or " ".join([self.cron, self.timezone, *sorted(self.tags)])

    @property
    def times(self) -> Cron:
        """Its fire times."""
        return Cron(self.cron, self.timezone)
