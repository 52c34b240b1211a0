"""Runs the program's callbacks: off the core's loop, and as if called by whoever began the turn."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import TypeAlias

from .._context import ENCLOSING, Context
from .loop import BackgroundLoop, log, promise, spawn
from .wire import Object

Convert: TypeAlias = Callable[[object], object]
"""Makes an answer of what a callback returned. It may run the program's code, so it runs where the callback did."""


@dataclass(frozen=True)
class Callback:
    """A tool or a hook: how to call it with a request's params, and the key of its answer."""

    call: Callable[[Object], object]
    answer_key: str


class CallbackError(Exception):
    """A callback raised. Wrapped, even SystemExit is harmless to the loop that hears of it."""


@dataclass(frozen=True)
class Origin:
    """Where a turn or a session was begun."""

    variables: contextvars.Context
    loop: asyncio.AbstractEventLoop | None

    @classmethod
    def here(cls, is_async: bool) -> Origin:
        # A blocking call holds up its thread's loop, if there is one, so callbacks cannot use that.
        return cls(contextvars.copy_context(), asyncio.get_running_loop() if is_async else None)

    @property
    def enclosing(self) -> tuple[Context, ...]:
        return self.variables.get(ENCLOSING, ())

    async def invoke(self, function: Callable[[], object], convert: Convert, context: Context) -> object:
        """Call it in a thread of its own, and if it returns an awaitable, await that on the program's loop."""
        invocation = _Invocation(self, convert, context)
        # Unlike a pool's, such threads never wait for each other, nor hold up the program's exit.
        threading.Thread(
            target=self.variables.copy().run, args=(invocation.call, function), name="minime-callback", daemon=True
        ).start()
        try:
            return await asyncio.wrap_future(invocation.answer)
        except asyncio.CancelledError:
            invocation.cancel()
            raise

    def loop_for_callbacks(self) -> asyncio.AbstractEventLoop:
        if self.loop and self.loop.is_running():
            return self.loop
        # One for each depth, since an async callback blocks its loop if it calls a blocking agent.
        return BackgroundLoop.named(f"callbacks-{len(self.enclosing)}").raw


class _Invocation:
    """One call of a callback, on its way from a thread to a task."""

    def __init__(self, origin: Origin, convert: Convert, context: Context) -> None:
        self.answer: Future[object] = promise()
        self._origin = origin
        self._convert = convert
        self._context = context
        self._task: asyncio.Task[None] | None = None

    def call(self, function: Callable[[], object]) -> None:
        ENCLOSING.set((*ENCLOSING.get(), self._context))
        try:
            returned = function()
            if inspect.isawaitable(returned):
                self._origin.loop_for_callbacks().call_soon_threadsafe(lambda: spawn(self._finish(returned)))
            else:
                self.answer.set_result(self._convert(returned))
        except BaseException as error:
            self._fail(error)

    def cancel(self) -> None:
        self._context.cancelled.set()
        if task := self._task:
            with contextlib.suppress(RuntimeError):  # Its loop has closed.
                task.get_loop().call_soon_threadsafe(task.cancel)

    async def _finish(self, returned: Awaitable[object]) -> None:
        task = self._task = asyncio.current_task()
        if task and self._context.cancelled.is_set():
            task.cancel()
        try:
            self.answer.set_result(self._convert(await returned))
        except BaseException as error:
            self._fail(error)
            if isinstance(error, KeyboardInterrupt) and threading.current_thread() is threading.main_thread():
                raise  # Ctrl-C, which happened to land here.

    def _fail(self, error: BaseException) -> None:
        log.debug("a callback failed", exc_info=error)
        failure = CallbackError(_describe(error))
        failure.__cause__ = error
        self.answer.set_exception(failure)


def _describe(error: BaseException) -> str:
    name = type(error).__name__
    # By name, as Python 3.10 has none. A task group's own message only counts its causes.
    if name in ("ExceptionGroup", "BaseExceptionGroup"):
        return "; ".join(map(_describe, getattr(error, "exceptions", ())))
    return f"{name}: {error}" if str(error) else name
