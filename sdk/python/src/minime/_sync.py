"""The blocking API. Each call waits for the core, which has a thread of its own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ._base import BaseAgent, BaseSession, BaseTurn, SessionOptions
from ._definition import StrPath
from ._prompt import Prompt, to_blocks
from ._values import Event, Output, Reply, SavedSession

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._core.client import Client
    from ._core.rpc import Transport
    from ._core.session import Session as CoreSession


class Turn(BaseTurn[Output]):
    """A turn under way. It can be iterated once; leaving the loop, or a `with` block, early cancels it."""

    def __iter__(self) -> Iterator[Event]:
        with self._turn.reading() as backlog:
            while not backlog.exhausted:
                backlog.readable().result()
                yield from backlog.drain()
        self.result()

    def result(self) -> Reply[Output]:
        """Wait for the reply. Ctrl-C cancels the turn."""
        with self._turn.awaiting() as ended:
            ended.result()
        return self._turn.reply()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()


class _Prompted:
    _client: Client
    _session: CoreSession | None = None

    def run(
        self,
        prompt: Prompt,
        *,
        output: type[Output] | Mapping[str, Any] | None = None,
        timeout: float | None = None,
        traceparent: str | None = None,
    ) -> Reply[Output]:
        """Run one turn. On an agent, it has a fresh session that isn't saved.

        Args:
            prompt: Text, or a list of texts, `image(...)` and `file(...)`.
            output: A type or a JSON Schema. The reply's `output` then fits it, or OutputError is raised.
            timeout: Seconds after which the turn is cancelled.
            traceparent: The W3C trace for the agent to continue.
        """
        turn = self._client.turn(self._session, prompt, output, traceparent)
        with turn.cancelled_if_interrupted():
            return Turn[Output](self, turn.begin(timeout, streamed=False)).result()

    def stream(
        self,
        prompt: Prompt,
        *,
        output: type[Output] | Mapping[str, Any] | None = None,
        timeout: float | None = None,
        traceparent: str | None = None,
    ) -> Turn[Output]:
        """Begin a turn as `run` does, and return it at once."""
        return Turn(self, self._client.turn(self._session, prompt, output, traceparent).begin(timeout))


class Session(BaseSession, _Prompted):
    """One saved conversation. Its prompts run in the order given."""

    _session: CoreSession

    def steer(self, prompt: Prompt) -> bool:
        """Add a message to the running turn. Return False, having added nothing, if none is running."""
        return self._client.loop.block(self._session.steer(to_blocks(prompt)))

    def close(self) -> None:
        """Cancel its turns and free the session, which stays saved."""
        self._client.loop.block(self._session.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class Agent(BaseAgent, _Prompted):
    """One agent process, or one connection to a remote agent. Any number of threads can share it."""

    def _start(self, transport: Transport, options: SessionOptions) -> Self:
        super()._start(transport, options)
        self._client.loop.block(self._client.started())
        return self

    def new_session(self, **options: Unpack[SessionOptions]) -> Session:
        """Open a conversation, which is saved. Keys of an agent file are added for this session alone."""
        return self._open("session/new", None, options)

    def resume_session(self, session_id: str, **options: Unpack[SessionOptions]) -> Session:
        """Go on with a saved conversation. Options aren't saved, so give them again."""
        return self._open("session/resume", session_id, options)

    def load_session(self, session_id: str, **options: Unpack[SessionOptions]) -> Session:
        """Resume a conversation, and fill the session's `history`."""
        return self._open("session/load", session_id, options)

    def list_sessions(self, *, cwd: StrPath | None = None) -> list[SavedSession]:
        """List this agent's saved sessions, or those of one folder."""
        return self._client.loop.block(self._client.list_sessions(cwd))

    def delete_session(self, session_id: str) -> None:
        """Delete a saved session, closing it first if it is open."""
        self._client.loop.block(self._client.delete_session(session_id))

    def close(self) -> None:
        """Cancel running turns, close the sessions and wait for the process to end."""
        self._client.loop.block(self._client.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open(self, method: str, session_id: str | None, options: SessionOptions) -> Session:
        return Session(self, self._client.loop.block(self._client.open(method, session_id, options)))
