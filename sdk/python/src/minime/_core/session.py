"""One conversation: its queue of turns, and the callbacks that the agent makes for it."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Mapping

from .._context import Context
from .._errors import ClosedError, ExitedError, MiniMeError, ProtocolError
from .._values import Message, PermissionHandler, Refusal
from .callbacks import Callback, CallbackError, Convert, Origin
from .connection import Connection, Feature
from .loop import log, spawn
from .transcript import Transcript, history_of
from .turn import Turn
from .wire import Object, dig, present, to_json

IDLE_UPDATES = 1000
"""Updates that come between turns wait for the next. Past this many, the oldest are dropped."""

CANCELLED = {"outcome": {"outcome": "cancelled"}}


class Session:
    def __init__(
        self,
        connection: Connection,
        session_id: str,
        on_permission: PermissionHandler,
        callbacks: Mapping[str, Callback],
        origin: Origin,
    ) -> None:
        self.id = session_id
        self.history: list[Message] = []
        self._connection = connection
        self._on_permission = on_permission
        self._callbacks = callbacks
        self._origin = origin
        self._floor = asyncio.Lock()  # Updates don't name their prompt, so only one is sent at a time.
        self._turns: set[Turn] = set()
        self._running: Turn | None = None
        self._idle_updates: deque[Object] = deque(maxlen=IDLE_UPDATES)
        self._unanswered: list[Context] = []
        self._closing: asyncio.Task[None] | None = None

    def catch_up(self, updates: list[Object], is_replay: bool) -> None:
        """Take the updates that came while the session was being opened."""
        if is_replay:
            self.history = history_of(updates)
        else:
            self._idle_updates.extend(updates)

    def receive(self, update: Object, size: int) -> None:
        if self._running:
            self._running.receive(update, size)
        else:
            self._idle_updates.append(update)

    @contextlib.asynccontextmanager
    async def lend(self, turn: Turn) -> AsyncIterator[str]:
        """Wait for the earlier turns, then give this one the session's id and its updates."""
        self._check_open()
        if any(context in self._unanswered for context in turn.origin.enclosing):
            raise MiniMeError("a callback cannot prompt its own session, which is waiting for it", "reentrant")
        self._turns.add(turn)
        try:
            async with self._floor:
                self._running = turn
                turn.transcript.session_id = self.id
                while self._idle_updates:
                    turn.receive(self._idle_updates.popleft(), 0)
                try:
                    yield self.id
                finally:
                    self._running = None
        finally:
            self._turns.discard(turn)

    async def steer(self, blocks: list[Object]) -> bool:
        self._check_open()
        self._connection.require(Feature.STEERING)
        self._connection.require_blocks(blocks)
        params = {"sessionId": self.id, "prompt": blocks, "_meta": {"steering": {"idleBehavior": "promptRequired"}}}
        return bool(dig(await self._connection.request("_session/steering", params), "outcome") == "injected")

    def cancel(self) -> None:
        # Later, so that a turn which the program began just before has joined the queue.
        asyncio.get_running_loop().call_soon(self._stop_turns)

    async def close(self) -> None:
        self._closing = self._closing or spawn(self._close())
        await asyncio.shield(self._closing)

    async def close_quietly(self) -> None:
        try:
            await self.close()
        except MiniMeError as error:
            log.warning("session %s could not be closed: %s", self.id, error)

    async def call_back(self, params: Object) -> Object:
        callback = self._callbacks.get(params["function"])
        if not callback:
            raise ProtocolError(f"the client has no function {params['function']}")
        returned = await self._invoke(lambda: callback.call(params), to_json, params.get("toolCallId"))
        return {callback.answer_key: returned}

    async def ask_permission(self, params: Object) -> Object:
        turn = self._running
        transcript = turn.transcript if turn else Transcript(self.id)
        call = transcript.update_call(params["toolCall"])
        if turn and turn.is_cancelled:
            return CANCELLED

        question = spawn(self._invoke(lambda: self._on_permission(call), _decision, call.id))
        if turn:
            turn.questions.add(question)
        try:
            decision = await question
        except asyncio.CancelledError:
            return CANCELLED
        except CallbackError as error:
            log.warning("on_permission failed, so the call was refused", exc_info=error.__cause__)
            decision = False
        if decision not in (True, "always"):
            transcript.refused.add(call.id)
        return _outcome(decision, params["options"])

    async def _invoke(self, function: Callable[[], object], convert: Convert, call_id: str | None) -> object:
        origin = self._running.origin if self._running else self._origin
        context = Context(self.id, call_id, threading.Event())
        self._unanswered.append(context)
        try:
            return await origin.invoke(function, convert, context)
        finally:
            self._unanswered.remove(context)

    def _check_open(self) -> None:
        if self._closing:
            raise ClosedError(f"session {self.id} is closed")

    def _stop_turns(self) -> None:
        for turn in self._turns:
            turn.stop()

    async def _close(self) -> None:
        self._stop_turns()
        try:
            if self._connection.offers(Feature.CLOSE):
                with contextlib.suppress(ExitedError, ClosedError):  # It has ended with the agent.
                    await self._connection.request("session/close", {"sessionId": self.id})
            async with self._floor:
                pass
        finally:
            self._connection.sessions.pop(self.id, None)


def _decision(answer: object) -> object:
    """Fail closed: a merely truthy answer, such as "no", refuses."""
    is_always = isinstance(answer, str) and answer == "always"
    return answer if answer is True or is_always or isinstance(answer, Refusal) else False


def _outcome(decision: object, options: list[Object]) -> Object:
    """Pick one of the agent's options, and never one that allows more than the decision does."""
    if decision == "always":
        kinds = ["allow_always", "allow_once"]
    else:
        kinds = ["allow_once"] if decision is True else ["reject_once", "reject_always"]
    chosen = next((option for kind in kinds for option in options if option["kind"] == kind), None)
    if chosen is None:
        return CANCELLED
    meta = {"mm": {"reason": decision.reason}} if isinstance(decision, Refusal) else None
    return present(outcome={"outcome": "selected", "optionId": chosen["optionId"]}, _meta=meta)
