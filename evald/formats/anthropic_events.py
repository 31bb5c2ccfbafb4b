"""Joins the events of a streamed Anthropic reply into messages."""

from typing import Any

from evald.formats.shapes import WrongShape, as_text, mapping, mappings, optional_mapping

# The key of a delta that holds its piece, and the key of the block that the pieces make.
PIECES = {"text": "text", "thinking": "thinking", "partial_json": "input"}


class MessageEvents:
    """Takes the events of one stream. A service that runs tools may pass on several messages in it."""

    def __init__(self) -> None:
        self._messages: list[dict[str, Any]] = []
        # Each block with its pieces. Those of the message under way are also kept by their index.
        self._blocks: list[tuple[dict[str, Any], dict[str, list[str]]]] = []
        self._pieces_by_index: dict[str, dict[str, list[str]]] = {}
        self.is_closed = False

    @property
    def _message(self) -> dict[str, Any]:
        if not self._messages:
            raise WrongShape("the stream doesn't start with `message_start`")
        return self._messages[-1]

    def take(self, kind: str, event: dict[str, Any]) -> bool:
        """Add an event. Returns whether it is one of this API's, other than `error` and `ping`."""
        if kind == "message_start":
            message = mapping(event.get("message"), "an event's `message`")
            content = mappings(message.get("content"), "`content`")
            self._messages.append({"role": "assistant"} | message | {"content": content})
            self._pieces_by_index = {}
            self.is_closed = False
        elif kind == "content_block_start":
            block = dict(mapping(event.get("content_block"), "an event's `content_block`"))
            self._message["content"].append(block)
            pieces = self._pieces_by_index[as_text(event.get("index"))] = {}
            self._blocks.append((block, pieces))
            self.is_closed = False
        elif kind == "content_block_delta":
            self._add_piece(as_text(event.get("index")), mapping(event.get("delta"), "an event's `delta`"))
        elif kind == "message_delta":
            self._end_message(event)
        elif kind == "message_stop":
            self.is_closed = True
        else:
            return kind == "content_block_stop"
        return True

    def _add_piece(self, index: str, delta: dict[str, Any]) -> None:
        if index not in self._pieces_by_index:
            raise WrongShape("a `content_block_delta` has no `content_block_start`")
        for delta_key, block_key in PIECES.items():
            if delta.get(delta_key):
                self._pieces_by_index[index].setdefault(block_key, []).append(as_text(delta[delta_key]))

    def _end_message(self, event: dict[str, Any]) -> None:
        message = self._message
        message["stop_reason"] = optional_mapping(event.get("delta"), "`delta`").get("stop_reason")
        # The counts are totals so far, and those that haven't changed may be null.
        counts = {key: count for key, count in optional_mapping(event.get("usage"), "`usage`").items() if count}
        message["usage"] = optional_mapping(message.get("usage"), "`usage`") | counts

    def messages(self) -> list[dict[str, Any]]:
        """The messages, as replies that aren't streamed would have them. Call it after the last event."""
        for block, pieces in self._blocks:
            for key, texts in pieces.items():
                start = block.get(key)
                block[key] = (start if isinstance(start, str) else "") + "".join(texts)
        self._blocks = []
        return self._messages
