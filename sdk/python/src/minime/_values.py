"""The plain values that pass between a program and an agent."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeAlias

if TYPE_CHECKING:
    from datetime import datetime

    from typing_extensions import TypeVar

    Output = TypeVar("Output", default=Any)
else:
    from typing import TypeVar

    Output = TypeVar("Output")


@dataclass(frozen=True)
class ToolCall:
    """A tool call as it stood at one moment."""

    id: str
    session_id: str
    name: str = ""
    """The tool's name; with an agent that gives none, the title."""
    arguments: Any = None
    status: str = "pending"
    """Then `in_progress`, and `completed` or `failed`."""
    output: str = ""
    """The text of the result. `content` has all of it, diffs included, in ACP's form."""
    title: str = ""
    kind: str = "other"
    content: tuple[dict[str, Any], ...] = ()
    locations: tuple[dict[str, Any], ...] = ()
    agents: tuple[str, ...] = ()
    """The called agents through which this call was made, outermost first."""
    parent_id: str | None = None


@dataclass(frozen=True)
class Usage:
    """The tokens of one turn, called agents included."""

    input_tokens: int
    output_tokens: int
    cached_tokens: int
    total_tokens: int


@dataclass(frozen=True)
class Reply(Generic[Output]):
    """What a turn came to."""

    text: str
    stop_reason: str
    """`end_turn`, `cancelled`, `max_tokens`, `max_turn_requests` or `refusal`. Other agents may have more."""
    output: Output
    """The typed answer, or None if none was asked for."""
    thoughts: str
    tool_calls: list[ToolCall]
    """Every call, those of called agents included, in the order in which they began."""
    refused: list[ToolCall]
    """The calls that the handler refused, or that were refused for want of one."""
    reason: str | None
    """Which limit or hook stopped the turn."""
    usage: Usage | None


@dataclass(frozen=True)
class TextEvent:
    """A piece of the answer."""

    text: str
    type: Literal["text"] = "text"


@dataclass(frozen=True)
class ThoughtEvent:
    """A piece of the model's reasoning."""

    text: str
    type: Literal["thought"] = "thought"


@dataclass(frozen=True)
class ToolCallEvent:
    """The model has asked for a tool."""

    call: ToolCall
    type: Literal["tool_call"] = "tool_call"


@dataclass(frozen=True)
class ToolUpdateEvent:
    """A call has a new status or result."""

    call: ToolCall
    type: Literal["tool_update"] = "tool_update"


@dataclass(frozen=True)
class OtherEvent:
    """Any other update, as it came. `kind` is its `sessionUpdate`."""

    kind: str
    update: dict[str, Any]
    type: Literal["other"] = "other"


Event: TypeAlias = TextEvent | ThoughtEvent | ToolCallEvent | ToolUpdateEvent | OtherEvent


@dataclass(frozen=True)
class Message:
    """One message of a loaded conversation."""

    role: Literal["user", "agent"]
    text: str


@dataclass(frozen=True)
class SavedSession:
    """A conversation that can be resumed."""

    id: str
    cwd: str
    title: str | None
    updated_at: datetime | None


@dataclass(frozen=True)
class Refusal:
    """A permission handler's answer that refuses the call and tells the model why."""

    reason: str


Decision: TypeAlias = bool | Literal["always"] | Refusal
PermissionHandler: TypeAlias = Callable[[ToolCall], Decision | Awaitable[Decision]]
