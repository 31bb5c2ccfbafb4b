"""Finds the checks, targets, reply formats and channels: evald's own, and those of installed packages."""

import pkgutil
from collections.abc import Iterator, Mapping
from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from typing import Generic, TypeVar

from evald.errors import EvaldError
from evald.redact import one_line

T = TypeVar("T")


class PluginError(EvaldError):
    """An installed package adds a part that evald can't use."""


class Registry(Mapping[str, type[T]], Generic[T]):
    """The classes of one kind of part, by name. Each is imported when it is first asked for.

    `built_in` maps names to `module:Class`. Packages add more under the entry point group.
    """

    def __init__(self, group: str, base: type[T], built_in: Mapping[str, str]) -> None:
        self._group = group
        self._base = base
        self._built_in = built_in
        self._loaded: dict[str, type[T]] = {}

    @cached_property
    def _installed(self) -> dict[str, list[EntryPoint]]:
        found: dict[str, list[EntryPoint]] = {}
        for entry in sorted(entry_points(group=self._group), key=lambda entry: entry.name):
            # Config files may spell a name in any letter case.
            found.setdefault(entry.name.lower(), []).append(entry)
        return found

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._built_in, *self._installed, *self._loaded]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in self._loaded or name in self._built_in or name in self._installed

    def __getitem__(self, name: str) -> type[T]:
        if name not in self._loaded:
            self._loaded[name] = self._load(name)
        return self._loaded[name]

    def is_built_in(self, name: str) -> bool:
        """Whether the part of that name comes with evald."""
        return name in self._built_in

    def add(self, name: str, part: type[T]) -> None:
        """Add a class under a name, for this process alone."""
        self._loaded[name] = part

    def error(self, name: str, problem: str) -> PluginError:
        """An error about the part of that name, which says what package it comes from."""
        packages = [entry.dist.name for entry in self._installed.get(name, ()) if entry.dist]
        origin = f" from {' and '.join(packages)}" if packages else ""
        return PluginError(f"The {self._group} plugin `{name}`{origin} {problem}. Fix or uninstall its package.")

    def _load(self, name: str) -> type[T]:
        entries = self._installed.get(name, [])
        # Taking one of them could grade or send with other code than the user means.
        if len(entries) + (name in self._built_in) > 1:
            raise self.error(name, "has a name that is already taken")
        if name in self._built_in:
            built_in: type[T] = pkgutil.resolve_name(self._built_in[name])
            return built_in
        if not entries:
            raise KeyError(name)
        try:
            part = entries[0].load()
        except Exception as error:
            raise self.error(name, f"can't be imported: {type(error).__name__}: {one_line(str(error))}") from None
        if not (isinstance(part, type) and issubclass(part, self._base)):
            raise self.error(name, f"isn't a subclass of evald.{self._base.__name__}")
        if missing := sorted(getattr(part, "__abstractmethods__", ())):
            raise self.error(name, f"has no `{missing[0]}` method")
        return part
