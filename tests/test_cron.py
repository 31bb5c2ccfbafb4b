from datetime import UTC, datetime, timedelta
from itertools import islice

import pytest

from evald.clock import iso
from evald.cron import MAX_COUNTED_SLOTS, Cron
from tests.support.needs import reference_rows


def coming(expression, after, count, timezone="UTC"):
    slots = Cron(expression, timezone).slots_after(datetime.fromisoformat(after))
    return [iso(slot) for slot in islice(slots, count)]


def test_every_reference_expression_fires_when_debian_cron_would():
    rows = reference_rows("cron.jsonl")

    assert len(rows) >= 120
    assert [row for row in rows if coming(row["cron"], row["after"], 5, row["timezone"]) != row["next"]] == []


@pytest.mark.parametrize("expression", ["0 6 * * 0", "0 6 * * 7", "0 6 * * SUN"])
def test_sunday_is_both_zero_and_seven(expression):
    assert coming(expression, "2027-01-01T00:00Z", 1) == ["2027-01-03T06:00:00Z"]


def test_a_time_in_the_repeated_hour_fires_once_and_one_in_the_skipped_hour_fires_after_it():
    assert coming("30 2 * * *", "2026-10-25T00:00Z", 2, "Europe/Berlin") == [
        "2026-10-25T00:30:00Z",
        "2026-10-26T01:30:00Z",
    ]
    assert coming("30 2 * * *", "2026-10-25T01:10Z", 1, "Europe/Berlin") == ["2026-10-26T01:30:00Z"]
    assert coming("30 2 * * *", "2026-03-29T00:00Z", 1, "Europe/Berlin") == ["2026-03-29T01:00:00Z"]


def test_nicknames_and_a_leading_seconds_field_are_understood():
    assert coming("@Daily", "2027-01-01T10:00Z", 1) == ["2027-01-02T00:00:00Z"]
    assert coming("*/20 * * * * *", "2027-01-01T10:00:05Z", 2) == ["2027-01-01T10:00:20Z", "2027-01-01T10:00:40Z"]


def test_the_latest_due_slot_comes_with_the_number_missed_before_it():
    since = datetime(2027, 1, 1, 6, tzinfo=UTC)

    assert Cron("0 6 * * *").due(since=since, now=since + timedelta(hours=23)) == (None, 0)
    assert Cron("0 6 * * *").due(since=since, now=since + timedelta(days=3, hours=1)) == (since + timedelta(days=3), 2)


def test_a_year_of_missed_seconds_is_not_counted_one_by_one():
    since = datetime(2027, 1, 1, tzinfo=UTC)
    now = since + timedelta(days=365, hours=12)

    assert Cron("* * 3 * * *").due(since=since, now=now) == (
        now.replace(hour=3, minute=59, second=59),
        MAX_COUNTED_SLOTS,
    )
