"""What the blocking and the asyncio API share: all that doesn't wait.

The core is imported when the first agent is made, since it brings in asyncio.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Generic

from ._definition import Definition, StrPath
from ._values import Message, Output, PermissionHandler

if TYPE_CHECKING:
    from ssl import SSLContext

    from typing_extensions import Self, Unpack

    from ._core.client import Client
    from ._core.rpc import Transport
    from ._core.session import Session
    from ._core.turn import Turn


class SessionOptions(Definition, total=False):
    """Keys of an agent file to add for one session, its folder, and a handler in place of the agent's."""

    cwd: StrPath | None
    on_permission: PermissionHandler | None


class BaseAgent:
    def __init__(
        self,
        file: StrPath | None = None,
        *,
        mm: StrPath | None = None,
        process_env: Mapping[str, str] | None = None,
        on_stderr: Callable[[str], object] | None = None,
        **options: Unpack[SessionOptions],
    ) -> None:
        """Start `mm` on an agent file, on keys of one given here, or on both.

        Args:
            file: The agent file.
            mm: The program to run. By default `MM_BIN`, then the copy installed with this package, then `PATH`.
            process_env: The process's whole environment; by default, this program's.
            on_stderr: Gets the process's log and the progress of downloads. It must not block.
            **options: `cwd`, the folder that sessions work in; `on_permission`; and keys of an agent file.
        """
        from ._core.child import Child, mm_command

        self._start(Child(mm_command(mm, file), process_env, on_stderr), options)

    @classmethod
    def spawn(
        cls,
        command: Sequence[StrPath],
        *,
        process_env: Mapping[str, str] | None = None,
        on_stderr: Callable[[str], object] | None = None,
        **options: Unpack[SessionOptions],
    ) -> Self:
        """Start any ACP agent, such as `["goose", "acp"]`."""
        from ._core.child import Child

        return cls.__new__(cls)._start(Child(command, process_env, on_stderr), options)

    @classmethod
    def connect(
        cls, url: str, token: str | None = None, *, ssl: SSLContext | None = None, **options: Unpack[SessionOptions]
    ) -> Self:
        """Connect to `mm -acp -listen` at a `ws://` or `wss://` address. Needs the extra `remote`.

        `cwd` is a folder on the server, by default the one that it serves. `ssl` says which certificates to trust.
        """
        from ._core.websocket import WebSocket

        return cls.__new__(cls)._start(WebSocket(url, token, ssl), options)

    def _start(self, transport: Transport, options: SessionOptions) -> Self:
        from ._core.client import Client

        self._client: Client = Client(transport, options)
        # At exit there is nothing to do: the agent sees the end of its input.
        weakref.finalize(self, self._client.abandon).atexit = False
        return self


class BaseSession:
    def __init__(self, agent: BaseAgent, session: Session) -> None:
        self._agent = agent  # An agent that nothing refers to is closed.
        self._client = agent._client
        self._session = session

    @property
    def id(self) -> str:
        """The id by which the session can be resumed."""
        return self._session.id

    @property
    def history(self) -> list[Message]:
        """What had been said when `load_session` opened it; otherwise empty."""
        return self._session.history

    def cancel(self) -> None:
        """Cancel the running turn and those queued behind it. Safe from any thread."""
        self._client.loop.call(self._session.cancel)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.id}>"


class BaseTurn(Generic[Output]):
    def __init__(self, owner: object, turn: Turn) -> None:
        self._owner = owner  # An agent that nothing refers to is closed.
        self._turn = turn

    def cancel(self) -> None:
        """End the turn with the stop reason `cancelled`, unless it has ended. Safe from any thread."""
        self._turn.cancel()
