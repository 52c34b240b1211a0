"""JSON-RPC 2.0 over any transport."""

from __future__ import annotations

import asyncio
import copy
import itertools
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, Protocol

from .._errors import ConfigError, MiniMeError, ModelError, OutputError, ProtocolError
from .._prompt import MESSAGE_LIMIT
from .loop import spawn
from .transcript import usage_in
from .wire import Object, decode, dig, encode

METHOD_NOT_FOUND = -32601
INTERNAL_ERROR = -32603
REQUEST_CANCELLED = -32800
LONGEST_ERROR = 2**16


class Receiver(Protocol):
    def receive(self, message: bytes | bytearray) -> None: ...
    def end(self, error: MiniMeError) -> None: ...


class Transport(Protocol):
    """What carries whole messages to an agent and back."""

    is_local: bool
    """Whether the agent's folders are this machine's."""

    async def open(self, receiver: Receiver) -> None: ...

    def send(self, message: bytes) -> None: ...

    def set_paused(self, paused: bool) -> None:
        """Stop reading, which slows the agent, or go on."""

    async def close(self) -> None:
        """Return once nothing is left of it."""


class Rpc:
    def __init__(
        self,
        transport: Transport,
        requests: Mapping[str, Callable[[Any], Awaitable[Object]]],
        notifications: Mapping[str, Callable[[Any, int], None]],
    ) -> None:
        self._transport = transport
        self._requests = requests
        self._notifications = notifications
        self._ids = itertools.count(1)
        self._outgoing: dict[int | str, asyncio.Future[Any]] = {}
        self._incoming: dict[int | str, asyncio.Task[None]] = {}
        self._ended: MiniMeError | None = None

    async def request(self, method: str, params: Object) -> Any:
        self.check_open()
        request_id = next(self._ids)
        self._send(id=request_id, method=method, params=params)
        response = self._outgoing[request_id] = asyncio.get_running_loop().create_future()
        try:
            return await response
        finally:
            del self._outgoing[request_id]

    def notify(self, method: str, params: Object) -> None:
        self._send(method=method, params=params)

    def check_open(self) -> None:
        if self._ended:
            raise copy.copy(self._ended)  # Each caller gets a traceback of its own.

    def end(self, error: MiniMeError) -> None:
        """Fail the open requests and all later ones, and stop the running handlers."""
        self._ended = self._ended or error
        for response in self._outgoing.values():
            if not response.done():
                response.set_exception(copy.copy(self._ended))
        for handler in self._incoming.values():
            handler.cancel()

    def receive(self, message: bytes | bytearray) -> None:
        frame = decode(message)
        if self._ended or not isinstance(frame, dict):
            return
        method, params, frame_id = frame.get("method"), frame.get("params"), frame.get("id")
        if isinstance(frame_id, int | str):
            if method is None:
                self._settle(frame_id, frame)
            else:
                self._incoming[frame_id] = spawn(self._serve(frame_id, str(method), params))
        elif method == "$/cancel_request":
            # Later, so that a handler from the same read has begun, and answers.
            asyncio.get_running_loop().call_soon(self._withdraw, dig(params, "requestId"))
        elif notice := self._notifications.get(str(method)):
            notice(params, len(message))

    def _send(self, **frame: object) -> None:
        if self._ended:
            return
        message = encode({"jsonrpc": "2.0", **frame})
        # The agent could not tell which request so long a message was, and it would never be answered.
        if len(message) > MESSAGE_LIMIT:
            raise MiniMeError("the message is over the protocol's limit of 64 MiB", "limit")
        self._transport.send(message)

    def _settle(self, request_id: int | str, frame: Object) -> None:
        response = self._outgoing.get(request_id)
        if response is None or response.done():
            return
        if frame.get("error") is None:
            response.set_result(frame.get("result"))
        else:
            response.set_exception(_typed_error(frame["error"]))

    def _withdraw(self, request_id: object) -> None:
        if isinstance(request_id, int | str) and request_id in self._incoming:
            self._incoming[request_id].cancel()

    async def _serve(self, request_id: int | str, method: str, params: object) -> None:
        try:
            if handler := self._requests.get(method):
                self._send(id=request_id, result=await handler(params))
            else:
                self._send(id=request_id, error={"code": METHOD_NOT_FOUND, "message": "Method not found"})
        except asyncio.CancelledError:
            self._send(id=request_id, error={"code": REQUEST_CANCELLED, "message": "Request cancelled"})
        except Exception as error:
            self._send(id=request_id, error={"code": INTERNAL_ERROR, "message": str(error)[:LONGEST_ERROR]})
        finally:
            self._incoming.pop(request_id, None)


def _typed_error(error: object) -> MiniMeError:
    typed = _of_its_kind(error)
    typed.usage = usage_in(dig(error, "data"))
    return typed


def _of_its_kind(error: object) -> MiniMeError:
    message = str(dig(error, "message") or "the agent answered with an error")
    data = dig(error, "data")
    match dig(data, "mm", "kind"):
        case "config":
            return ConfigError(message)
        case "model":
            return ModelError(message, reason=dig(data, "mm", "cause"), status=dig(data, "mm", "status"))
        case "output":
            return OutputError(message)
        case str(kind):
            return MiniMeError(message, kind)
    # Other agents tend to keep the cause in `data`, behind a message such as "Internal error".
    return ProtocolError(message if data is None else f"{message}: {data}", code=dig(error, "code"))
