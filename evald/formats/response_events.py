"""Joins the events of a streamed Responses reply into one response."""

import re
from typing import Any

from evald.formats.shapes import as_text, mapping, mappings, optional_mapping
from evald.formats.usage import usage_of
from evald.records.transcript import Usage

OPENING_EVENTS = ("response.created", "response.queued", "response.in_progress")
CLOSING_EVENTS = ("response.completed", "response.incomplete", "response.failed")
# The progress of an item, which also comes whole.
PROGRESS_EVENT = re.compile(
    r"response\.(content_part|output_text|refusal|reasoning\w*|audio|compaction|steer|mcp_list_tools"
    r"|(function|custom_tool|mcp|shell|apply_patch|code_interpreter|(web|file)_search|image_generation)_call\w*)\..+"
)


def _identity(item: dict[str, Any]) -> tuple[str, str]:
    return as_text(item.get("type")), as_text(item.get("call_id") or item.get("id"))


class ResponseEvents:
    """Takes the events of one stream. A service that runs tools may pass on several responses in it."""

    def __init__(self) -> None:
        self._closed_items: list[dict[str, Any]] = []
        self._opening: dict[str, Any] = {}
        self._last: dict[str, Any] = {}
        # Of the response under way, by their place in its output.
        self._items: dict[str, dict[str, Any]] = {}
        self._deltas: dict[str, list[str]] = {}
        self.usages: list[Usage | None] = []
        self.is_closed = False

    def take(self, kind: str, event: dict[str, Any]) -> bool:
        """Add an event. Returns whether it is one of this API's, other than `error`."""
        place = as_text(event.get("output_index"))
        if kind in CLOSING_EVENTS:
            self._close(kind, mapping(event.get("response"), "an event's `response`"))
        elif kind in OPENING_EVENTS:
            self._keep_items()
            self._opening = optional_mapping(event.get("response"), "an event's `response`")
            self.is_closed = False
        elif kind in ("response.output_item.added", "response.output_item.done"):
            item = mapping(event.get("item"), "an event's `item`")
            self._set_item(place or as_text(item.get("id")), item)
        elif kind == "response.output_text.delta":
            self._deltas.setdefault(place, []).append(as_text(event.get("delta")))
            self.is_closed = False
        else:
            return PROGRESS_EVENT.fullmatch(kind) is not None
        return True

    def _set_item(self, place: str, item: dict[str, Any]) -> None:
        if place in self._items and _identity(self._items[place]) != _identity(item):
            self._keep_items()  # The numbers have started again.
        self._items[place] = item
        self.is_closed = False

    def _streamed_items(self) -> list[dict[str, Any]]:
        items = dict(self._items)
        if not any(item.get("type") == "message" and item.get("content") for item in items.values()):
            for place, deltas in self._deltas.items():
                message = items.get(place, {})
                is_message = message.get("type", "message") == "message"
                items[place if is_message else f"text {place}"] = {"type": "message", "content": "".join(deltas)}
        return list(items.values())

    def _keep_items(self) -> None:
        self._closed_items += self._streamed_items()
        self._items = {}
        self._deltas = {}

    def _close(self, kind: str, response: dict[str, Any]) -> None:
        # Some servers leave items out of the last event, or all of them.
        streamed = self._streamed_items()
        final = mappings(response.get("output"), "`output`")
        if any(item.get("type") == "message" for item in final):
            listed = set(map(_identity, final))
            left_out = [item for item in streamed if item.get("type") != "message" and _identity(item) not in listed]
            self._closed_items += left_out + final
        else:
            by_identity = {_identity(item): item for item in final}
            self._closed_items += [by_identity.pop(_identity(item), item) for item in streamed]
            self._closed_items += by_identity.values() if streamed else final
        self._items = {}
        self._deltas = {}
        status = kind.removeprefix("response.")
        self._last = response if status == "completed" else response | {"status": status}
        self.usages.append(usage_of(response.get("usage")))
        self.is_closed = True

    def response(self) -> dict[str, Any]:
        """The last response, with the items of the whole stream."""
        fixed = {key: self._opening.get(key) for key in ("model", "tools")}
        return fixed | self._last | {"output": self._closed_items + self._streamed_items(), "usage": None}
