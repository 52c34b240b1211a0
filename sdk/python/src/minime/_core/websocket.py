"""The transport to a remote agent: one message a text frame."""

from __future__ import annotations

import asyncio
import contextlib
import re
from ssl import SSLContext
from typing import Any

from .._errors import ExitedError, StartError
from .._prompt import MESSAGE_LIMIT
from .loop import spawn
from .rpc import Receiver

try:
    from websockets.asyncio.client import ClientConnection, connect
    from websockets.exceptions import ConnectionClosed, InvalidStatus, InvalidURI
except ImportError as missing:
    raise StartError("Agent.connect needs the package websockets: pip install 'websockets>=15'") from missing

OPEN_TIMEOUT = 30
CLOSE_TIMEOUT = 5
PING_INTERVAL = 15


class _ConnectDirectly(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # The token is for this address alone.


class WebSocket:
    is_local = False

    def __init__(self, url: str, token: str | None, ssl: SSLContext | None) -> None:
        if token is not None and not (token.isascii() and token.isprintable()):
            raise ValueError("a token is printable ASCII; does this one end in a newline?")
        self._url = url
        self._options: dict[str, Any] = {} if ssl is None else {"ssl": ssl}
        self._headers = {} if token is None else {"Authorization": f"Bearer {token}"}
        self._socket: ClientConnection | None = None
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._unpaused = asyncio.Event()
        self._unpaused.set()
        self._closing = False

    async def open(self, receiver: Receiver) -> None:
        try:
            self._socket = await _ConnectDirectly(
                self._url,
                additional_headers=self._headers,
                compression=None,
                max_size=MESSAGE_LIMIT,
                open_timeout=OPEN_TIMEOUT,
                close_timeout=CLOSE_TIMEOUT,
                # During a pause no ping or pong is read, so our pings alone keep the server from dropping us.
                ping_interval=PING_INTERVAL,
                ping_timeout=None,
                **self._options,
            )
        except Exception as error:
            address = re.sub(r"(?<=//)[^/]*@|[?#].*", "", self._url)
            raise StartError(f"cannot connect to {address}: {_explain(error)}") from None
        self._reader = spawn(self._read(self._socket, receiver))

    def send(self, message: bytes) -> None:
        self._outbox.put_nowait(message)

    def set_paused(self, paused: bool) -> None:
        if paused and not self._closing:
            self._unpaused.clear()
        else:
            self._unpaused.set()

    async def close(self) -> None:
        if self._socket:
            self._closing = True
            self.set_paused(False)
            await self._socket.close()
            await self._reader

    async def _read(self, socket: ClientConnection, receiver: Receiver) -> None:
        writer = spawn(self._write(socket))
        try:
            while await self._unpaused.wait():
                receiver.receive(await socket.recv(decode=False))
        except ConnectionClosed as closed:
            receiver.end(ExitedError(f"the connection to the agent ended: {closed}"))
        finally:
            writer.cancel()

    async def _write(self, socket: ClientConnection) -> None:
        with contextlib.suppress(ConnectionClosed):  # The reader reports it.
            while True:
                await socket.send(await self._outbox.get(), text=True)


def _explain(error: Exception) -> str:
    if isinstance(error, InvalidURI):
        return error.msg  # Without the address, which may hold a secret.
    if isinstance(error, InvalidStatus) and error.response.status_code == 401:
        return "the token was refused (401)"
    return str(error) or type(error).__name__
