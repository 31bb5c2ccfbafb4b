import asyncio

import pytest

from evald.errors import Refused, TimedOut, Transient, Unavailable
from evald.transport.retry import with_retries


@pytest.fixture
def pauses(monkeypatch):
    """The pauses that were asked for, none of which is waited out."""
    asked = []

    async def record(seconds):
        asked.append(seconds)

    monkeypatch.setattr(asyncio, "sleep", record)
    return asked


def retry(*faults, **options):
    """Retry an attempt that raises each of the faults in turn, and then succeeds."""
    left = list(faults)

    async def attempt():
        if left:
            raise left.pop(0)
        return "done"

    return asyncio.run(with_retries(attempt, **{"attempts": 4, "backoff_seconds": 1, "longest_wait": 30, **options}))


def test_pauses_double_unless_the_server_asks_for_a_longer_one(pauses):
    assert retry(Transient("a"), Transient("b", retry_after=20), Transient("c", retry_after=1)) == "done"

    first, second, third = pauses
    assert 1 <= first <= 1.5
    assert second == 20
    assert 4 <= third <= 6


@pytest.mark.parametrize(("attempts", "last"), [(1, "a"), (2, "b")])
def test_the_last_fault_is_raised_with_no_pause_after_it(pauses, attempts, last):
    with pytest.raises(Transient, match=f"^{last}$"):
        retry(Transient("a"), Transient("b", retry_after=999), attempts=attempts)

    assert len(pauses) == attempts - 1


def test_a_retry_after_beyond_the_limit_ends_the_retries(pauses):
    with pytest.raises(Unavailable, match=r"^a \(Retry-After asks for 31 s, more than the 30 s timeout\)$"):
        retry(Transient("a", retry_after=31))

    assert pauses == []


@pytest.mark.parametrize("fault", [Refused("no", status=401), TimedOut(1), asyncio.CancelledError()], ids=repr)
def test_any_other_fault_ends_the_retries(pauses, fault):
    with pytest.raises(type(fault)):
        retry(Transient("a"), fault)

    assert len(pauses) == 1


def test_permission_is_asked_once_for_each_retry(pauses):
    answers = [True, False]

    with pytest.raises(Transient, match=r"^b$"):
        retry(TimedOut(1), Transient("b"), on_timeout=True, may_retry=lambda: answers.pop(0))

    assert answers == []
