"""Event loops in background threads, and the ways to reach them from outside."""

from __future__ import annotations

import asyncio
import contextvars
import logging
import os
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

from .._errors import ClosedError

T = TypeVar("T")

log = logging.getLogger("minime")

_loops: dict[tuple[int, str], BackgroundLoop] = {}
_creating = threading.Lock()
_tasks: set[asyncio.Task[Any]] = set()


class BackgroundLoop:
    """An event loop in a daemon thread, which lasts as long as the process."""

    def __init__(self, name: str) -> None:
        self.raw = asyncio.new_event_loop()
        self._pid = os.getpid()
        self._thread = threading.Thread(target=self.raw.run_forever, name=f"minime-{name}", daemon=True)
        self._thread.start()

    @classmethod
    def named(cls, name: str) -> BackgroundLoop:
        key = (os.getpid(), name)  # Threads don't survive a fork.
        if key not in _loops:
            with _creating:
                if key not in _loops:
                    _loops[key] = cls(name)
        return _loops[key]

    def call(self, function: Callable[[], object]) -> None:
        """Have the loop call this soon. Safe in finalizers and signal handlers."""
        if self._pid == os.getpid():
            self.raw.call_soon_threadsafe(function, context=contextvars.Context())

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        if self._pid != os.getpid():
            work.close()
            raise ClosedError("this agent belongs to the parent process; start one after the fork")
        if threading.current_thread() is self._thread:
            work.close()
            raise RuntimeError("on_stderr cannot use an agent")
        return asyncio.run_coroutine_threadsafe(work, self.raw)

    def block(self, work: Coroutine[Any, Any, T]) -> T:
        """Run it on the loop while this thread waits. Ctrl-C cancels it."""
        future = self.submit(work)
        try:
            return future.result()
        finally:
            future.cancel()

    async def wait(self, work: Coroutine[Any, Any, T]) -> T:
        """Run it on the loop while a task of another loop waits."""
        return await asyncio.wrap_future(self.submit(work))


def spawn(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """Start a task, and hold it until it ends, as its loop doesn't."""
    task = asyncio.get_running_loop().create_task(work)
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


def promise() -> Future[Any]:
    """Make a future that a thread or any loop can wait for, and that a waiter who gives up doesn't cancel."""
    future: Future[Any] = Future()
    future.set_running_or_notify_cancel()
    return future
