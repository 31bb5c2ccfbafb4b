"""What differs between the conditions of two results of a case."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from evald.redact import preview, sanitize_value

MAX_VALUE_LENGTH = 500


@dataclass(frozen=True, slots=True, kw_only=True)
class Conditions:
    model: str | None
    judge_model: str | None
    case: dict[str, Any]
    target: dict[str, Any] | None
    # The reason that the run's trigger gave.
    reason: str | None


def _short(value: Any) -> Any:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str):
        value = value[0]
    text = preview(value, MAX_VALUE_LENGTH)
    return text if text.endswith("…") else sanitize_value(value)


def _edit(what: str, before: dict[str, Any], after: dict[str, Any], **extra: str) -> dict[str, Any]:
    keys = [key for key in before | after if before.get(key) != after.get(key)]
    sides = {"before": before, "after": after}
    return {
        "what": what,
        **extra,
        **{side: {key: _short(body.get(key)) for key in keys} for side, body in sides.items()},
    }


def differences(name: str, before: Conditions, after: Conditions) -> list[dict[str, Any]]:
    """Each is {"what", "before", "after"}. For a case or a target, the two sides hold only the keys that differ."""
    found: list[dict[str, Any]] = []
    if before.model and after.model and before.model != after.model:
        found.append({"what": "model", "before": before.model, "after": after.model})
    if before.case != after.case:
        found.append(_edit("case", before.case, after.case, name=name))
    if before.target and after.target and before.target != after.target:
        found.append(_edit("target", before.target, after.target))
    if before.judge_model and after.judge_model and before.judge_model != after.judge_model:
        found.append({"what": "judge", "before": before.judge_model, "after": after.judge_model})
    if after.reason and before.reason != after.reason:
        found.append({"what": "reason", "before": before.reason, "after": after.reason})
    return found


def distinct(changes: Iterable[dict[str, Any]]) -> list[dict[str, Any]]:
    return list(
        {repr([change.get(key) for key in ("what", "name", "before", "after")]): change for change in changes}.values()
    )


def in_words(change: dict[str, Any]) -> str:
    def side(value: Any) -> str:
        return "none" if value is None else value if isinstance(value, str) else preview(value, 120)

    before, after = change["before"], change["after"]
    subject = " ".join(filter(None, [change["what"], change.get("name")]))
    if isinstance(before, dict) and isinstance(after, dict):
        return f"{subject}: " + "; ".join(
            f"{key} {preview(before[key], 120)} → {preview(after[key], 120)}" for key in before
        )
    return f"{subject}: {side(before)} → {side(after)}"
