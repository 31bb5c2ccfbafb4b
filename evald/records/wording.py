"""Counts and times as they are written in messages."""

from datetime import UTC, datetime


def count(number: int, noun: str) -> str:
    """A number with its noun, such as `1 case` or `2 cases`."""
    return f"{number} {noun}{'' if number == 1 else 's'}"


def utc_minute(moment: datetime) -> str:
    """A time to the minute, such as `2027-01-05 06:00 UTC`."""
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
