"""What can go wrong. Misuse of the API raises a built-in exception instead."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._values import Reply, Usage


class MiniMeError(Exception):
    """Every failure of an agent. The commonest kinds have a class of their own."""

    kind: str
    usage: Usage | None = None
    """What the failed turn had spent, if the agent said."""

    def __init__(self, message: str, kind: str | None = None) -> None:
        super().__init__(message)
        if kind is not None:
            self.kind = kind


class StartError(MiniMeError):
    """The agent could not be started or reached."""

    kind = "start"


class ConfigError(MiniMeError):
    """The agent's file or definition is wrong."""

    kind = "config"


class UnsupportedError(MiniMeError):
    """The agent doesn't offer what the call needs."""

    kind = "unsupported"


class ClosedError(MiniMeError):
    """The program has closed this agent or session."""

    kind = "closed"


class ExitedError(MiniMeError):
    """The agent ended, or the connection to it did. Every later call fails so too."""

    kind = "exited"

    def __init__(self, message: str, *, status: int | None = None, stderr: str = "") -> None:
        super().__init__(message)
        self.status = status
        """The exit status, or minus the signal that ended the process."""
        self.stderr = stderr
        """The last 8,192 characters."""


class ModelError(MiniMeError):
    """The model failed. The message has the provider's words."""

    kind = "model"

    def __init__(self, message: str, *, reason: str | None = None, status: int | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        """Such as `auth`, `rate_limit`, `connection` or `context_overflow`."""
        self.status = status
        """The HTTP status, if a server answered."""


class ProtocolError(MiniMeError):
    """The agent broke the protocol, or answered with an error of no known kind."""

    kind = "protocol"

    def __init__(self, message: str, *, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code
        """The JSON-RPC error code, if there was one."""


class OutputError(MiniMeError):
    """A typed answer was asked for, and there is none."""

    kind = "output"

    def __init__(self, message: str, *, reply: Reply[Any] | None = None) -> None:
        super().__init__(message)
        self.reply = reply
        """What the turn gave instead, such as the stop reason `cancelled`."""
        self.usage = reply.usage if reply else None
