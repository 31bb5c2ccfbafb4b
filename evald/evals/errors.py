"""The errors of the Python API. Each is also the built-in error that Agno and Upsonic raise in its place."""

from collections.abc import Sequence

from evald.errors import EvaldError, NoVerdict


class BadArgument(EvaldError, ValueError):
    """An argument has a value that can't be used."""


class WrongType(EvaldError, TypeError):
    """An argument is of a type that can't be used."""


class NotGraded(NoVerdict, AssertionError):
    """What `assert_passed` raises for a result that has no verdict."""


def assert_passed(what: str, *, failures: Sequence[str], errors: Sequence[str]) -> None:
    """Raise for the failures, or else for the errors. `python -O` would drop an `assert` statement."""
    __tracebackhide__ = True
    if failures:
        raise AssertionError(f"{what} failed: {'; '.join(dict.fromkeys(failures))}")
    if errors:
        raise NotGraded(f"{what} has no verdict: {'; '.join(dict.fromkeys(errors))}")
