"""One prompt, from the call to its reply."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from .._errors import MiniMeError, OutputError, ProtocolError
from .._values import Reply
from .backlog import Backlog
from .callbacks import Origin
from .connection import Connection, Demand, Feature
from .loop import BackgroundLoop, promise
from .schema import Codec
from .transcript import Transcript, usage_in
from .wire import Object, dig, present

UNREAD_LIMIT = 64 * 2**20


class Turn:
    def __init__(
        self,
        loop: BackgroundLoop,
        connection: Connection,
        lease: Callable[[Turn], contextlib.AbstractAsyncContextManager[str]],
        blocks: list[Object],
        output: Codec | None,
        traceparent: str | None,
        origin: Origin,
    ) -> None:
        self.origin = origin
        self.transcript = Transcript()
        self.questions: set[asyncio.Task[object]] = set()
        """Its permission questions, which a cancel answers."""
        self.is_cancelled = False
        self._loop = loop
        self._connection = connection
        self._lease = lease
        self._blocks = blocks
        self._output = output
        self._meta = present(mm=output and {"output": output.schema}, traceparent=traceparent)
        self._backlog = Backlog(lambda: loop.call(self._report))
        self._demand: Demand | None = None
        self._is_read = False
        self._is_awaited = False
        self._interrupt: Callable[[], object] | None = None
        """How to cancel it at its present stage."""
        self._ended: Future[None] = promise()
        self._response: Object = {"stopReason": "cancelled"}
        self._error: Exception | None = None
        self._overflow: MiniMeError | None = None
        self._reply: Reply[Any] | None = None

    # For the program's threads.

    def begin(self, timeout: float | None, streamed: bool = True) -> Turn:
        if timeout is not None and math.isnan(timeout):
            raise ValueError("timeout is a number of seconds, or None")
        if not streamed:
            self._backlog.discard()
        self._loop.submit(self._run(timeout))
        return self

    def cancel(self) -> None:
        self._loop.call(self.stop)

    @contextlib.contextmanager
    def cancelled_if_interrupted(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._backlog.discard()
            self.cancel()
            raise

    @contextlib.contextmanager
    def reading(self) -> Iterator[Backlog]:
        if self._is_read:
            raise RuntimeError("a turn can be iterated only once")
        self._is_read = True
        with self.cancelled_if_interrupted():
            yield self._backlog

    @contextlib.contextmanager
    def awaiting(self) -> Iterator[Future[None]]:
        with self.cancelled_if_interrupted():
            self._is_awaited = True
            if self._backlog.is_behind:
                self._loop.call(self._report)
            yield self._ended

    def reply(self) -> Reply[Any]:
        """Give the outcome of a turn that has ended. A typed answer is built here, as that runs the program's code."""
        if self._overflow:
            self._overflow.usage = usage_in(self._response.get("_meta"))
            raise self._overflow
        if self._error:
            raise self._error
        self._reply = self._reply or self._with_output(self.transcript.reply(self._response))
        return self._reply

    def _with_output(self, reply: Reply[Any]) -> Reply[Any]:
        if self._output is None:
            return reply
        meta = dig(self._response, "_meta", "mm") or {}
        if "output" not in meta:
            why = reply.reason or reply.stop_reason
            raise OutputError(f"the turn stopped ({why}) with no typed answer", reply=reply)
        try:
            return replace(reply, output=self._output.load(meta["output"]))
        except Exception as error:
            raise OutputError(f"the typed answer is not valid: {error}", reply=reply) from error

    # For the core's loop.

    def stop(self) -> None:
        if self.is_cancelled or self._ended.done():
            return
        self.is_cancelled = True
        if self._interrupt:
            self._interrupt()
        for question in self.questions:
            question.cancel()
        self._report()

    def receive(self, update: Object, size: int) -> None:
        if self._overflow:
            return
        self._backlog.push(self.transcript.add(update), size)
        if self._backlog.size > UNREAD_LIMIT:
            self._overflow = MiniMeError("the turn was cancelled: 64 MiB of its events were unread", "overflow")
            self._backlog.discard()
            self.stop()
        self._report()

    def _report(self) -> None:
        """Tell the connection whether anyone is waiting for this turn's next frame."""
        is_stalled = self._backlog.is_behind and not self._is_awaited and not self.is_cancelled
        demand = None if self._ended.done() else Demand.STALLED if is_stalled else Demand.AWAITED
        if demand != self._demand:
            self._demand = demand
            self._connection.track(self, demand)

    async def _run(self, timeout: float | None) -> None:
        timer = None if timeout is None else self._loop.raw.call_later(timeout, self.stop)
        task = asyncio.current_task()
        try:
            if task and not self.is_cancelled:
                self._interrupt = task.cancel
                self._report()
                async with self._lease(self) as session_id:
                    self._response = await self._exchange(session_id)
        except Exception as error:
            self._error = error
        finally:
            if timer:
                timer.cancel()
            self._ended.set_result(None)
            self._backlog.end()
            self._report()

    async def _exchange(self, session_id: str) -> Object:
        self._connection.require_blocks(self._blocks)
        if self._output:
            self._connection.require(Feature.OUTPUT)
        rpc = self._connection.rpc
        self._interrupt = lambda: rpc.notify("session/cancel", {"sessionId": session_id})
        params = present(sessionId=session_id, prompt=self._blocks, _meta=self._meta or None)
        response: Object = await rpc.request("session/prompt", params)
        if not isinstance(dig(response, "stopReason"), str):
            raise ProtocolError("the agent answered a prompt with no stopReason")
        return response
