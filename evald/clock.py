"""The current time, and how a time is written."""

from datetime import UTC, datetime


def utc_now() -> datetime:
    """The current time, in UTC."""
    return datetime.now(UTC)


def iso(moment: datetime | None) -> str | None:
    """A time as ISO 8601 text in UTC, such as `2027-01-05T06:00:00Z`."""
    if moment is None:
        return None
    return moment.astimezone(UTC).isoformat().replace("+00:00", "Z")
