"""An agent: its start, its sessions and its end."""

from __future__ import annotations

import asyncio
import contextlib
import copy
import os
from collections.abc import AsyncIterator, Coroutine, Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from .._definition import StrPath
from .._errors import ClosedError, ProtocolError, StartError
from .._prompt import Prompt, to_blocks
from .._values import PermissionHandler, SavedSession, ToolCall
from .callbacks import Callback, Origin
from .connection import Connection, Feature
from .definition import encode_definition
from .loop import BackgroundLoop, log, spawn
from .rpc import Transport
from .schema import codec_for
from .session import Session
from .turn import Turn
from .wire import Object, as_iso, dig, present

CLOSE_SESSIONS_TIMEOUT = 5
"""Seconds that `close` waits for turns to stop and for `session_end` hooks."""

_FEATURE_FOR = {"session/resume": Feature.RESUME, "session/load": Feature.LOAD}


@dataclass(frozen=True)
class Setup:
    """The options of an agent or a session, ready for the wire."""

    cwd: str
    on_permission: PermissionHandler | None
    callbacks: Mapping[str, Callback]
    definition: Object


class Client:
    """Plain methods run in the program's threads, and coroutines on `loop`."""

    def __init__(self, transport: Transport, options: Mapping[str, Any]) -> None:
        self._is_local = transport.is_local
        setup = self._extend(Setup(os.curdir if self._is_local else "/", None, {}, {}), options)
        if self._is_local and not os.path.isdir(setup.cwd):
            raise StartError(f"cwd {setup.cwd} is not a folder")
        self._defaults = replace(setup, definition={})
        self._connection = Connection(transport)
        self._failure: Exception | None = None
        self._closing: asyncio.Task[None] | None = None
        self._warned = False
        self._turns: set[Turn] = set()
        """The turns of `run` and `stream` that have no session yet."""
        self.loop = BackgroundLoop.named("io")
        self.loop.call(lambda: self._begin(setup.definition))

    def turn(
        self, session: Session | None, prompt: Prompt, output: object, traceparent: str | None, is_async: bool = False
    ) -> Turn:
        """Prepare a turn. Without a session, it gets one that lasts as long as it does."""
        codec = None if output is None else codec_for(output)
        lease = session.lend if session else self._lend_fresh_session
        return Turn(self.loop, self._connection, lease, to_blocks(prompt), codec, traceparent, Origin.here(is_async))

    def open(
        self, method: str, session_id: str | None, options: Mapping[str, Any], is_async: bool = False
    ) -> Coroutine[Any, Any, Session]:
        """Prepare to open a session."""
        return self._open(method, session_id, self._extend(self._defaults, options), Origin.here(is_async))

    def abandon(self) -> None:
        """Close, without waiting."""
        self.loop.call(self._begin_closing)

    async def started(self) -> None:
        """Wait for the start. If the caller gives up, the agent is closed."""
        try:
            await self._ready()
        except asyncio.CancelledError:
            self._begin_closing()
            raise

    async def list_sessions(self, cwd: StrPath | None) -> list[SavedSession]:
        await self._ready()
        self._connection.require(Feature.LIST)
        folder = None if cwd is None else self._locate(cwd)
        sessions: list[SavedSession] = []
        cursor = None
        while True:
            page = await self._connection.request("session/list", present(cwd=folder, cursor=cursor))
            if not isinstance(dig(page, "sessions"), list):
                raise ProtocolError("the agent answered session/list with no list")
            sessions += map(_saved_session, page["sessions"])
            if not (cursor := page.get("nextCursor")):
                return sessions

    async def delete_session(self, session_id: str) -> None:
        await self._ready()
        self._connection.require(Feature.DELETE)
        if session := self._connection.sessions.get(session_id):
            await session.close()
        await self._connection.request("session/delete", {"sessionId": session_id})

    async def close(self) -> None:
        await asyncio.shield(self._begin_closing())

    def _locate(self, folder: StrPath) -> str:
        return os.path.abspath(folder) if self._is_local else os.fspath(folder)

    def _extend(self, base: Setup, options: Mapping[str, Any]) -> Setup:
        keys = present(**options)
        cwd = self._locate(keys.pop("cwd", base.cwd))
        on_permission = keys.pop("on_permission", base.on_permission)
        if on_permission is not None and not callable(on_permission):
            raise TypeError("on_permission is a function, such as: lambda call: True")
        callbacks = dict(base.callbacks)
        return Setup(cwd, on_permission, callbacks, encode_definition(keys, callbacks))

    def _begin(self, definition: Object) -> None:
        self._starting = spawn(self._start(definition))

    async def _start(self, definition: Object) -> None:
        try:
            await self._connection.start(definition)
        except Exception as error:
            self._failure = error
            await self._connection.close()

    async def _ready(self) -> None:
        if not self._starting.done():
            await asyncio.wait([self._starting])
        if self._failure:
            raise copy.copy(self._failure) from self._failure.__cause__
        if self._closing:
            raise ClosedError("the agent is closed")
        self._connection.rpc.check_open()

    async def _open(
        self, method: str, session_id: str | None, setup: Setup, origin: Origin, save: bool | None = None
    ) -> Session:
        await self._ready()
        additions = dict(setup.definition)
        system = additions.pop("system", None)
        if method in _FEATURE_FOR:
            self._connection.require(_FEATURE_FOR[method])
        if additions:
            self._connection.require(Feature.DEFINITIONS)
        if system:
            self._connection.require(Feature.SYSTEM_PROMPT)

        meta = present(agent=additions or None, save=save, allowFunctions=None if setup.on_permission else True)
        params = present(
            sessionId=session_id,
            cwd=setup.cwd,
            mcpServers=[],
            systemPrompt={"mode": "append", "content": to_blocks(system)} if system else None,
            _meta={"mm": meta},
        )

        def create(opened_id: str, updates: list[Object]) -> Session:
            handler = setup.on_permission or self._refuse
            session = Session(self._connection, opened_id, handler, setup.callbacks, origin)
            session.catch_up(updates, is_replay=method == "session/load")
            return session

        opening = spawn(self._connection.open(method, params, create))
        try:
            await asyncio.wait([opening])
        except asyncio.CancelledError:
            opening.add_done_callback(_close_unwanted)
            raise
        return opening.result()

    @contextlib.asynccontextmanager
    async def _lend_fresh_session(self, turn: Turn) -> AsyncIterator[str]:
        self._turns.add(turn)
        try:
            session = await self._open("session/new", None, self._defaults, turn.origin, save=False)
        finally:
            self._turns.remove(turn)
        try:
            async with session.lend(turn) as session_id:
                yield session_id
        finally:
            spawn(session.close_quietly())  # The reply need not wait for this.

    def _refuse(self, call: ToolCall) -> bool:
        """Stand in for a missing permission handler."""
        if not self._warned:
            self._warned = True
            mend = "pass on_permission, or allow it in the agent's permissions"
            log.warning("a call of %r was refused because nobody could be asked: %s", call.name, mend)
        return False

    def _begin_closing(self) -> asyncio.Task[None]:
        self._closing = self._closing or spawn(self._close())
        return self._closing

    async def _close(self) -> None:
        for turn in self._turns:
            turn.stop()
        self._starting.cancel()
        await asyncio.wait([self._starting])
        if closing := [spawn(session.close_quietly()) for session in self._connection.sessions.values()]:
            await asyncio.wait(closing, timeout=CLOSE_SESSIONS_TIMEOUT)
        await self._connection.close()


def _close_unwanted(opening: asyncio.Task[Session]) -> None:
    if not opening.exception():
        spawn(opening.result().close_quietly())


def _saved_session(listed: object) -> SavedSession:
    try:
        updated_at = datetime.fromisoformat(as_iso(str(dig(listed, "updatedAt"))))
    except ValueError:
        updated_at = None
    return SavedSession(dig(listed, "sessionId"), dig(listed, "cwd"), dig(listed, "title"), updated_at)
