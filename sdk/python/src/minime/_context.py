"""What a running callback can learn about the call that it serves."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import threading


@dataclass(frozen=True)
class Context:
    """The circumstances of a tool, hook or permission handler."""

    session_id: str
    call_id: str | None
    """The tool call's id; None in a hook."""
    cancelled: threading.Event
    """Set when the answer is no longer wanted. An `async` callback's task is cancelled too."""


ENCLOSING: ContextVar[tuple[Context, ...]] = ContextVar("minime.enclosing", default=())
"""The callbacks that the running code is inside of, outermost first."""


def current_context() -> Context:
    """Return the context of the tool, hook or permission handler that is running."""
    enclosing = ENCLOSING.get()
    if not enclosing:
        raise RuntimeError("current_context() works only while an agent calls a tool, hook or permission handler")
    return enclosing[-1]
