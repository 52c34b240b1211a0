"""The keys of an agent file, as types. A test holds them to `mm -schema`."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, TypedDict

StrPath: TypeAlias = str | os.PathLike[str]
BuiltIn: TypeAlias = Literal["read_file", "write_file", "edit_file", "list_files", "search", "shell"]


# Python 3.10 has no `Required`, so required keys stand in base classes.
class _Named(TypedDict):
    name: str


class Model(_Named, total=False):
    """A model and how to reach it. `name` has a provider's prefix, unless `base_url` is set."""

    base_url: str
    api: Literal["chat", "anthropic", "responses"]
    api_key: str
    temperature: float
    max_tokens: int
    context: int
    concurrency: int
    extra: Mapping[str, Any]


class CommandTool(_Named, total=False):
    """A tool that runs a shell command, with its arguments in `ARG_*` variables and as JSON on stdin."""

    description: str
    parameters: Mapping[str, Any]
    run: str


class McpServer(TypedDict, total=False):
    """An MCP server: a `command` to start, or a `url`."""

    command: StrPath
    args: Sequence[StrPath]
    env: Mapping[str, str]
    url: str
    headers: Mapping[str, str]
    optional: bool
    shared: bool


class Permissions(TypedDict, total=False):
    """Rules, such as `read_file` or `shell(git status*)`."""

    allow: Sequence[str]
    ask: Sequence[str]
    deny: Sequence[str]


class Sandbox(TypedDict, total=False):
    """What `shell` and command tools may do."""

    write: Sequence[StrPath]
    network: bool


class Limits(TypedDict, total=False):
    """What one turn may spend, called agents included."""

    steps: int
    tokens: int
    seconds: float


class _HookEvent(TypedDict):
    hook_event_name: str
    session_id: str
    cwd: str


class HookInput(_HookEvent, total=False):
    """What a command hook reads on stdin."""

    source: Literal["startup", "resume"]
    prompt: str
    tool_name: str
    tool_input: dict[str, Any]
    tool_use_id: str
    tool_response: Any
    is_error: bool
    last_assistant_message: str
    stop_hook_active: bool


class HookSpecificOutput(TypedDict, total=False):
    """A hook's verdict on a call, or what it adds to the conversation."""

    permissionDecision: Literal["allow", "ask", "deny"]
    permissionDecisionReason: str
    updatedInput: dict[str, Any]
    additionalContext: str


# A class can't name a key that is a keyword.
HookOutput = TypedDict(
    "HookOutput",
    {
        "decision": Literal["block"],
        "reason": str,
        "continue": bool,
        "stopReason": str,
        "hookSpecificOutput": HookSpecificOutput,
    },
    total=False,
)
"""What a command hook prints. `"continue": False` ends the turn, with `stopReason` as the reply's `reason`."""


HookCallback: TypeAlias = Callable[[HookInput], HookOutput | Awaitable[HookOutput | None] | None]


class Hook(TypedDict, total=False):
    """A callback or a shell command, with a glob of tool names to `match` and a `timeout` in seconds."""

    run: HookCallback | str
    match: str
    timeout: float


class Hooks(TypedDict, total=False):
    """Hooks by event. Each list runs in order."""

    session_start: Sequence[Hook | HookCallback]
    user_prompt_submit: Sequence[Hook | HookCallback]
    pre_tool_use: Sequence[Hook | HookCallback]
    post_tool_use: Sequence[Hook | HookCallback]
    stop: Sequence[Hook | HookCallback]
    session_end: Sequence[Hook | HookCallback]


class Definition(TypedDict, total=False):
    """The keys of an agent file, where a tool or a hook can also be a function."""

    name: str
    description: str
    model: str | Model
    system: str
    system_files: Sequence[StrPath]
    skills: Sequence[StrPath]
    yolo: bool
    tools: Sequence[BuiltIn | CommandTool | Callable[..., object]]
    mcp: Mapping[str, McpServer]
    agents: Mapping[str, StrPath | Definition]
    permissions: Permissions
    env: Sequence[str]
    hooks: Hooks
    sandbox: Sandbox
    limits: Limits
    store: str
