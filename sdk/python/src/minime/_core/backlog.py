"""The events that a stream's consumer hasn't read yet. The core fills it, and the program's thread empties it."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future

from .._values import Event
from .loop import promise

BEHIND_AT = 2**20
CAUGHT_UP_AT = BEHIND_AT // 2


class Backlog:
    def __init__(self, on_caught_up: Callable[[], None]) -> None:
        self.size = 0
        """Bytes of the unread events' frames."""
        self.is_behind = False
        self._on_caught_up = on_caught_up
        self._events: deque[tuple[Event, int]] = deque()
        self._ended = False
        self._waiter: Future[None] | None = None
        self._lock = threading.RLock()  # The collector can finalize an abandoned stream while this is held.

    @property
    def exhausted(self) -> bool:
        return self._ended and not self._events

    def push(self, event: Event, size: int) -> None:
        with self._lock:
            if not self._ended:
                self._events.append((event, size))
                self.size += size
                self.is_behind |= self.size > BEHIND_AT
        self._wake()

    def end(self) -> None:
        self._ended = True
        self._wake()

    def discard(self) -> None:
        """Drop what is unread, and whatever comes later."""
        with self._lock:
            self._events.clear()
            self.size, self.is_behind, self._ended = 0, False, True
        self._wake()

    def readable(self) -> Future[None]:
        """Return a future that is done once there is an event, or will never be one."""
        waiter = promise()
        with self._lock:
            if self._events or self._ended:
                waiter.set_result(None)
            else:
                self._waiter = waiter
        return waiter

    def drain(self) -> Iterator[Event]:
        """Yield the events that are here now, so that an event loop gets a turn between batches."""
        for _ in range(len(self._events)):
            with self._lock:
                if not self._events:
                    return
                event, size = self._events.popleft()
                self.size -= size
                if self.is_behind and self.size <= CAUGHT_UP_AT:
                    self.is_behind = False
                    self._on_caught_up()
            yield event

    def _wake(self) -> None:
        with self._lock:
            waiter, self._waiter = self._waiter, None
        if waiter:
            waiter.set_result(None)
