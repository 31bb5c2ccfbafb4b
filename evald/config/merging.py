"""How a default and a case's own value of the same key combine, in any of the ways that they can be written."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from evald.config.yaml_file import with_items, with_keys
from evald.fields import NameList, OneOrMany
from evald.fingerprints import canonical_json

# Takes the default and the case's own value.
Merge = Callable[[Any, Any], Any]

ONE_OR_MANY = OneOrMany()


def _as_compared(entry: Any) -> str:
    """The same text for all the ways to write an entry: `t` and `{name: t}`, or `42` and `"42"`."""
    if isinstance(entry, dict) and list(entry) == ["name"]:
        entry = entry["name"]
    if isinstance(entry, int | float):
        entry = getattr(entry, "spelling", str(entry))
    return canonical_json(entry)


def _not_among(entries: list[Any], others: list[Any]) -> list[Any]:
    """The entries that the others don't have. Each of the others stands for one, as `[add, add]` is two calls."""
    unused = Counter(map(_as_compared, others))
    kept = []
    for entry in entries:
        compared = _as_compared(entry)
        if unused[compared]:
            unused[compared] -= 1
        else:
            kept.append(entry)
    return kept


def _joined(defaults: list[Any], own: list[Any]) -> list[Any]:
    """The defaults that the case doesn't have itself, and then its own entries."""
    return with_items(own, [*_not_among(defaults, own), *own])


def _add_entries(default: Any, own: Any) -> Any:
    return _joined(ONE_OR_MANY.as_list(default), ONE_OR_MANY.as_list(own))


def _add_names(default: Any, own: Any) -> Any:
    return _joined(NameList.as_list(default), NameList.as_list(own))


def _is_fuller(entry: Any, other: Any) -> bool:
    """Whether `other` is a tool's bare name, and the entry says more about a call to that tool."""
    return isinstance(entry, dict) and len(entry) > 1 and _as_compared(entry.get("name")) == _as_compared(other)


def _add_expected_calls(default: Any, own: Any) -> Any:
    """Each entry needs a call of its own, so a bare name and the other side's fuller entry for it become one."""
    entries = list(NameList.as_list(own))
    unpaired = list(range(len(entries)))
    added = []
    for entry in _not_among(NameList.as_list(default), entries):
        for index in unpaired:
            if _is_fuller(entry, entries[index]):
                entries[index] = entry
            elif not _is_fuller(entries[index], entry):
                continue
            unpaired.remove(index)
            break
        else:
            added.append(entry)
    return with_items(own, [*added, *entries])


def _groups(value: Any) -> list[Any]:
    is_several = isinstance(value, list) and all(isinstance(item, list) for item in value)
    return value if is_several else [ONE_OR_MANY.as_list(value)]


def _add_groups(default: Any, own: Any) -> Any:
    """One text of each side's `contains_any` must be found. In one list, either side's would do."""
    return _joined(_groups(default), _groups(own))


def merged(defaults: dict[str, Any], own: dict[str, Any], merge_for: Callable[[str], Merge | None]) -> dict[str, Any]:
    """The case's mapping with the defaults in it. Where both have a key that `merge_for` doesn't know, its own wins."""
    changes = {}
    for key, default in defaults.items():
        if key not in own:
            changes[key] = default
        elif default is not None and (merge := merge_for(key)):
            changes[key] = default if own[key] is None else merge(default, own[key])
    return with_keys(own, changes)


def _key_by_key(merge_for: Callable[[str], Merge | None]) -> Merge:
    # What isn't a mapping is left as it is, for validation to refuse.
    return lambda default, own: merged(default, own, merge_for) if isinstance(own, dict) else own


OUTPUT_MERGES: dict[str, Merge] = {
    **dict.fromkeys(("contains", "not_contains", "matches", "not_matches", "number"), _add_entries),
    "contains_any": _add_groups,
}
CASE_MERGES: dict[str, Merge] = {
    "expected_tool_calls": _add_expected_calls,
    "expected_tool_call_arguments": _key_by_key(lambda _: _add_entries),
    "forbidden_tool_calls": _add_names,
    "criteria": _add_entries,
    "checks": _add_entries,
    "output": _key_by_key(OUTPUT_MERGES.get),
    "context": _key_by_key(lambda _: None),
}
