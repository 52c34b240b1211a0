"""The asyncio API. Each call awaits the core, so an agent belongs to no one event loop."""

from __future__ import annotations

from collections.abc import AsyncIterator, Generator, Mapping
from typing import TYPE_CHECKING, Any

from ._base import BaseAgent, BaseSession, BaseTurn, SessionOptions
from ._definition import StrPath
from ._prompt import Prompt, to_blocks
from ._values import Event, Output, Reply, SavedSession

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

    from ._core.client import Client
    from ._core.session import Session as CoreSession


class AsyncTurn(BaseTurn[Output]):
    """A turn under way. It can be iterated once; leaving the loop, or an `async with` block, early cancels it."""

    async def __aiter__(self) -> AsyncIterator[Event]:
        from asyncio import wrap_future

        with self._turn.reading() as backlog:
            while not backlog.exhausted:
                await wrap_future(backlog.readable())
                for event in backlog.drain():
                    yield event
        await self.result()

    async def result(self) -> Reply[Output]:
        """Wait for the reply. Cancelling the task cancels the turn."""
        from asyncio import wrap_future

        with self._turn.awaiting() as ended:
            await wrap_future(ended)
        return self._turn.reply()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        self.cancel()


class _Prompted:
    _client: Client
    _session: CoreSession | None = None

    async def run(
        self,
        prompt: Prompt,
        *,
        output: type[Output] | Mapping[str, Any] | None = None,
        timeout: float | None = None,
        traceparent: str | None = None,
    ) -> Reply[Output]:
        """Run one turn, as `Agent.run` does. Cancelling the task cancels the turn."""
        turn = self._client.turn(self._session, prompt, output, traceparent, is_async=True)
        return await AsyncTurn[Output](self, turn.begin(timeout, streamed=False)).result()

    def stream(
        self,
        prompt: Prompt,
        *,
        output: type[Output] | Mapping[str, Any] | None = None,
        timeout: float | None = None,
        traceparent: str | None = None,
    ) -> AsyncTurn[Output]:
        """Begin a turn as `run` does, and return it at once, for `async for`."""
        turn = self._client.turn(self._session, prompt, output, traceparent, is_async=True)
        return AsyncTurn(self, turn.begin(timeout))


class AsyncSession(BaseSession, _Prompted):
    """A `Session` for asyncio."""

    _session: CoreSession

    async def steer(self, prompt: Prompt) -> bool:
        """Add a message to the running turn, if there is one, and say whether there was."""
        return await self._client.loop.wait(self._session.steer(to_blocks(prompt)))

    async def close(self) -> None:
        """Cancel its turns and free the session, which stays saved."""
        await self._client.loop.wait(self._session.close())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


class AsyncAgent(BaseAgent, _Prompted):
    """An `Agent` for asyncio.

    It starts in the background. `async with`, `await` or the first call waits for that, and raises if it failed.
    """

    async def new_session(self, **options: Unpack[SessionOptions]) -> AsyncSession:
        """Open a saved conversation, as `Agent.new_session` does."""
        return await self._open("session/new", None, options)

    async def resume_session(self, session_id: str, **options: Unpack[SessionOptions]) -> AsyncSession:
        """Go on with a saved conversation, as `Agent.resume_session` does."""
        return await self._open("session/resume", session_id, options)

    async def load_session(self, session_id: str, **options: Unpack[SessionOptions]) -> AsyncSession:
        """Resume a conversation, and fill the session's `history`."""
        return await self._open("session/load", session_id, options)

    async def list_sessions(self, *, cwd: StrPath | None = None) -> list[SavedSession]:
        """List this agent's saved sessions, or those of one folder."""
        return await self._client.loop.wait(self._client.list_sessions(cwd))

    async def delete_session(self, session_id: str) -> None:
        """Delete a saved session, closing it first if it is open."""
        await self._client.loop.wait(self._client.delete_session(session_id))

    async def close(self) -> None:
        """Cancel running turns, close the sessions and wait for the process to end."""
        await self._client.loop.wait(self._client.close())

    def __await__(self) -> Generator[Any, None, Self]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> Self:
        await self._client.loop.wait(self._client.started())
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def _open(self, method: str, session_id: str | None, options: SessionOptions) -> AsyncSession:
        opening = self._client.open(method, session_id, options, is_async=True)
        return AsyncSession(self, await self._client.loop.wait(opening))
