"""Use an LLM agent as a library. Begin with `Agent`, or with `AsyncAgent` under asyncio."""

from ._async import AsyncAgent, AsyncSession, AsyncTurn
from ._context import Context, current_context
from ._definition import (
    CommandTool,
    Definition,
    Hook,
    HookCallback,
    HookInput,
    HookOutput,
    Hooks,
    HookSpecificOutput,
    Limits,
    McpServer,
    Model,
    Permissions,
    Sandbox,
)
from ._errors import (
    ClosedError,
    ConfigError,
    ExitedError,
    MiniMeError,
    ModelError,
    OutputError,
    ProtocolError,
    StartError,
    UnsupportedError,
)
from ._prompt import Prompt, file, image
from ._sync import Agent, Session, Turn
from ._tool import Tool, tool
from ._values import (
    Decision,
    Event,
    Message,
    OtherEvent,
    PermissionHandler,
    Refusal,
    Reply,
    SavedSession,
    TextEvent,
    ThoughtEvent,
    ToolCall,
    ToolCallEvent,
    ToolUpdateEvent,
    Usage,
)

__version__ = "0.1.0"

__all__ = [
    "Agent", "AsyncAgent", "AsyncSession", "AsyncTurn", "ClosedError", "CommandTool", "ConfigError", "Context",
    "Decision", "Definition", "Event", "ExitedError", "Hook", "HookCallback", "HookInput", "HookOutput",
    "HookSpecificOutput", "Hooks", "Limits", "McpServer", "Message", "MiniMeError", "Model", "ModelError",
    "OtherEvent", "OutputError", "PermissionHandler", "Permissions", "Prompt", "ProtocolError", "Refusal", "Reply",
    "Sandbox", "SavedSession", "Session", "StartError", "TextEvent", "ThoughtEvent", "Tool", "ToolCall",
    "ToolCallEvent", "ToolUpdateEvent", "Turn", "UnsupportedError", "Usage", "current_context", "file", "image",
    "tool",
]  # fmt: skip
