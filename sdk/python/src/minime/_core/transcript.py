"""Turns ACP's updates into events, and keeps what a reply is made of."""

from __future__ import annotations

import io
import itertools
from dataclasses import replace
from typing import Any, Literal

from .._values import (
    Event,
    Message,
    OtherEvent,
    Reply,
    TextEvent,
    ThoughtEvent,
    ToolCall,
    ToolCallEvent,
    ToolUpdateEvent,
    Usage,
)
from .wire import Object, dig, present

_ROLES: dict[str, Literal["user", "agent"]] = {"user_message_chunk": "user", "agent_message_chunk": "agent"}
_USAGE_KEYS = ("inputTokens", "outputTokens", "cachedTokens", "totalTokens")


class Transcript:
    def __init__(self, session_id: str = "") -> None:
        self.session_id = session_id
        self.refused: set[str] = set()
        self._text = io.StringIO()
        self._thoughts = io.StringIO()
        self._calls: dict[str, ToolCall] = {}

    def add(self, update: Object) -> Event:
        kind = update["sessionUpdate"]
        match kind, _text_of(update.get("content")):
            case "agent_message_chunk", str(text):
                self._text.write(text)
                return TextEvent(text)
            case "agent_thought_chunk", str(text):
                self._thoughts.write(text)
                return ThoughtEvent(text)
            case "tool_call", _:
                return ToolCallEvent(self.update_call(update))
            case "tool_call_update", _:
                return ToolUpdateEvent(self.update_call(update))
        return OtherEvent(kind, update)

    def update_call(self, fields: Object) -> ToolCall:
        """Apply the fields that changed. Each update gives a new value, so that earlier events stay true."""
        call_id = str(fields.get("toolCallId"))
        call = self._calls.get(call_id) or ToolCall(call_id, self.session_id)
        content = _items(fields.get("content"))
        texts = (_text_of(dig(item, "content")) for item in content or ())
        changes = present(
            name=fields.get("name") or call.name or fields.get("title"),
            arguments=fields.get("rawInput"),
            status=fields.get("status"),
            output=None if content is None else "\n".join(text for text in texts if text is not None),
            title=fields.get("title"),
            kind=fields.get("kind"),
            content=content,
            locations=_items(fields.get("locations")),
            agents=_items(dig(fields, "_meta", "mm", "agents")),
            parent_id=dig(fields, "_meta", "mm", "parentToolCallId"),
        )
        self._calls[call_id] = replace(call, **changes)
        return self._calls[call_id]

    def reply(self, response: Object) -> Reply[Any]:
        return Reply(
            text=self._text.getvalue(),
            stop_reason=response["stopReason"],
            output=None,
            thoughts=self._thoughts.getvalue(),
            tool_calls=list(self._calls.values()),
            refused=[call for call in self._calls.values() if call.id in self.refused],
            reason=dig(response, "_meta", "mm", "reason"),
            usage=usage_in(response.get("_meta")),
        )


def usage_in(extras: object) -> Usage | None:
    """Read a turn's usage from a response's `_meta` or an error's `data`."""
    usage = dig(extras, "mm", "usage")
    return Usage(*(dig(usage, key) or 0 for key in _USAGE_KEYS)) if usage else None


def history_of(updates: list[Object]) -> list[Message]:
    """List the messages in a replayed conversation. Chunks in a row from one side are one message."""
    runs = itertools.groupby(updates, lambda update: (update["sessionUpdate"], update.get("messageId")))
    return [
        Message(_ROLES[kind], "".join(_text_of(chunk.get("content")) or "" for chunk in chunks))
        for (kind, _), chunks in runs
        if kind in _ROLES
    ]


def _text_of(block: object) -> str | None:
    text = dig(block, "text")
    return text if isinstance(text, str) and dig(block, "type") == "text" else None


def _items(value: object) -> tuple[Any, ...] | None:
    return tuple(value) if isinstance(value, list) else None
