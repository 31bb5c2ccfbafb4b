"""Keeps masking out of the names that are read from the store."""

from collections.abc import Iterable

from evald.redact import allow_name


def allow_names(names: Iterable[str | None]) -> None:
    """Show these stored names whole. The process may have no config that has them, and must still link to them."""
    # A name is one line, and one search of many is much quicker than a search of each.
    allow_name("\n".join(filter(None, names)))
