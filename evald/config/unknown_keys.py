"""Advice on a key that a mapping doesn't have: the key that was meant, or the place where this one goes."""

import functools
from collections.abc import Iterator

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from evald.config.field_types import model_in
from evald.fields import ConfigModel
from evald.suggestions import list_choices, meant_key

KeyPath = tuple[str, ...]
# A mapping that holds the one being checked, or is held by it: where that is, in words, and its model.
Neighbour = tuple[str, type[BaseModel]]

MAX_DEPTH = 3
MAX_KEYS_LISTED = 40


def _keys_of(model: type[BaseModel]) -> dict[str, FieldInfo]:
    return model.config_keys() if issubclass(model, ConfigModel) else model.model_fields


def _mappings(model: type[BaseModel], path: KeyPath = ()) -> Iterator[tuple[KeyPath, list[str]]]:
    """The path and the keys of the model's own mapping, and of each one inside it."""
    keys = _keys_of(model)
    yield path, list(keys)
    for key, field in keys.items():
        if len(path) < MAX_DEPTH and (inner := model_in(field.annotation)):
            yield from _mappings(inner, (*path, key))


def _homes(written: str, mappings: dict[KeyPath, list[str]]) -> tuple[str, list[KeyPath]] | None:
    """The key that was meant, and the outermost mappings that have it. It may be written as `output.contains`."""
    found: list[tuple[KeyPath, str]] = []
    for path, keys in mappings.items():
        spellings = {".".join((*path, key)): key for key in keys} | {key: key for key in keys}
        if meant := meant_key(written, spellings):
            found.append((path, spellings[meant]))
    if not found:
        return None
    outermost, meant = min(found, key=lambda each: (each[1] != written, len(each[0])))
    return meant, [path for path, key in found if key == meant and len(path) == len(outermost)]


def _under(paths: list[KeyPath]) -> str:
    return "under " + " or ".join(f"`{'.'.join(path)}`" for path in paths)


# One typo tends to be in every case of a file.
@functools.lru_cache(maxsize=256)
def advice_on_key(
    model: type[BaseModel], path: KeyPath, other_keys: tuple[str, ...] = (), neighbour: Neighbour | None = None
) -> str:
    """What to do about the unknown key at the end of `path`. `other_keys` are allowed beside the model's own."""
    written = path[-1]
    mappings = dict(_mappings(model))
    mappings[()] += other_keys
    # The steps that are the user's own names, such as a tool's, lead to no other model.
    here: KeyPath = ()
    for step in path[:-1]:
        if (*here, step) in mappings:
            here = (*here, step)
    keys = mappings.pop(here)
    if meant := meant_key(written, keys):
        return f"Did you mean `{meant}`?"
    places = []
    if homes := _homes(written, mappings):
        meant, paths = homes
        places.append(f"beside `{here[0]}`, not inside it" if paths == [()] else _under(paths))
    if neighbour and (homes := _homes(meant or written, dict(_mappings(neighbour[1])))):
        meant, paths = homes
        if paths == [()]:
            places.append(neighbour[0])
        elif not places:
            places.append(f"{_under(paths)}, {neighbour[0]}")
    if places:
        return f"`{meant}` goes {', or '.join(places)}."
    choices = list_choices(keys, limit=MAX_KEYS_LISTED)
    return f"A key of the model's request goes under `options`. {choices}" if "options" in keys else choices
