"""The transport to a child process: one message a line on its stdin and stdout."""

from __future__ import annotations

import asyncio
import codecs
import contextlib
import os
import signal
import subprocess
import sys
import sysconfig
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, cast

from .._definition import StrPath
from .._errors import ExitedError, ProtocolError, StartError
from .._prompt import MESSAGE_LIMIT
from .loop import log, spawn
from .rpc import Receiver

STDIN, STDOUT, STDERR = range(3)
STDERR_TAIL = 8192
TERMINATE_AFTER = 5
KILL_AFTER = 7
DRAIN_FOR = 0.5
"""Seconds to read on after the exit, when a grandchild holds the pipes open."""

# In a process group of its own, the agent outlives a Ctrl-C that the program handles.
if sys.platform == "win32":
    _OWN_GROUP: dict[str, Any] = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
else:
    _OWN_GROUP: dict[str, Any] = {"start_new_session": True}


def mm_command(mm: StrPath | None, file: StrPath | None) -> list[StrPath]:
    if not isinstance(file, str | os.PathLike | None):
        raise TypeError("the first argument is the path of an agent file; give a definition as keywords")
    program = mm or os.environ.get("MM_BIN") or _packaged_mm() or "mm"
    return [program, "-acp"] if file is None else [program, "-acp", "-config", file]


def _packaged_mm() -> str | None:
    """Find the `mm` that was installed with this package. Its folder need not be on PATH."""
    site = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))
    user = sysconfig.get_paths(sysconfig.get_preferred_scheme("user"))
    folders = [
        os.path.join(site, "bin"),  # pip install --target
        user["scripts"] if site in (user["purelib"], user["platlib"]) else sysconfig.get_path("scripts"),
    ]
    paths = (os.path.join(folder, "mm.exe" if sys.platform == "win32" else "mm") for folder in folders)
    return next(filter(os.path.isfile, paths), None)


class Child(asyncio.SubprocessProtocol):
    is_local = True
    started: ClassVar[weakref.WeakSet[Child]] = weakref.WeakSet()

    def __init__(
        self, command: Sequence[StrPath], env: Mapping[str, str] | None, on_stderr: Callable[[str], object] | None
    ) -> None:
        if isinstance(command, str | os.PathLike) or not command:
            raise TypeError('a command is a list, such as ["goose", "acp"]')
        self._command = [os.fspath(word) for word in command]
        self._env = dict(os.environ if env is None else env)
        self._on_stderr = on_stderr
        self._process: asyncio.SubprocessTransport | None = None
        self._line = bytearray()
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._stderr = ""
        self._paused = False
        self._stopping = False
        self._open_outputs = {STDOUT, STDERR}
        self._drained = asyncio.Event()
        self._gone = asyncio.Event()

    async def open(self, receiver: Receiver) -> None:
        self._receiver = receiver
        program = self._command[0]
        try:
            await asyncio.get_running_loop().subprocess_exec(lambda: self, *self._command, env=self._env, **_OWN_GROUP)
        except FileNotFoundError as error:
            mend = " on PATH; install it, or set MM_BIN" if program == "mm" else ""
            raise StartError(f"cannot start {program}: not found{mend}") from error
        except (OSError, ValueError) as error:
            raise StartError(f"cannot start {program}: {error}") from error

    def send(self, message: bytes) -> None:
        if stdin := self._pipe(STDIN):
            cast("asyncio.WriteTransport", stdin).write(message + b"\n")

    def set_paused(self, paused: bool) -> None:
        paused = paused and not self._stopping
        if paused != self._paused and (stdout := cast("asyncio.ReadTransport | None", self._pipe(STDOUT))):
            self._paused = paused
            (stdout.pause_reading if paused else stdout.resume_reading)()

    async def close(self) -> None:
        if self._process:
            self._stop()
            await self._gone.wait()

    @classmethod
    def disown_all(cls) -> None:
        """In a forked process, let go of each agent's input, or the agent would never see its end."""
        for child in cls.started:
            if stdin := child._pipe(STDIN):
                pipe = stdin.get_extra_info("pipe") or stdin.get_extra_info("socket")  # The latter under uvloop.
                with open(os.devnull, "wb") as nowhere:
                    os.dup2(nowhere.fileno(), pipe.fileno(), inheritable=False)
        cls.started.clear()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast("asyncio.SubprocessTransport", transport)
        self.started.add(self)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == STDOUT:
            self._read_messages(data)
        else:
            self._read_stderr(self._decoder.decode(data))

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._open_outputs.discard(fd)
        if not self._open_outputs:
            self._drained.set()
        if fd != STDERR:
            self._stop()  # The agent is of no use now, and its exit will say more than EPIPE does.

    def process_exited(self) -> None:
        self._stop()
        spawn(self._report_exit(cast("asyncio.SubprocessTransport", self._process)))

    def _pipe(self, fd: int) -> asyncio.BaseTransport | None:
        pipe = self._process.get_pipe_transport(fd) if self._process else None
        return None if pipe is None or pipe.is_closing() else pipe

    def _read_messages(self, data: bytes) -> None:
        first, *others = data.split(b"\n")
        self._line += first
        if len(self._line) > MESSAGE_LIMIT:
            self._line.clear()
            self._receiver.end(ProtocolError("the agent sent a message over the limit of 64 MiB"))
            self._stop()
        for start in others:
            self._receiver.receive(self._line)
            self._line = bytearray(start)

    def _read_stderr(self, text: str) -> None:
        self._stderr = (self._stderr + text)[-STDERR_TAIL:]
        try:
            if self._on_stderr:
                self._on_stderr(text)
        except BaseException:  # Even SystemExit, which would end the loop that all agents share.
            log.exception("on_stderr failed")

    def _stop(self) -> None:
        if self._stopping:
            return
        self._stopping = True
        self.set_paused(False)
        if stdin := self._pipe(STDIN):
            stdin.close()
        loop = asyncio.get_running_loop()
        self._timers = [
            loop.call_later(TERMINATE_AFTER, self._signal, False),
            loop.call_later(KILL_AFTER, self._signal, True),
        ]

    def _signal(self, kill: bool) -> None:
        if not self._process or self._process.get_returncode() is not None:
            return
        with contextlib.suppress(OSError):  # It has just ended.
            if sys.platform == "win32":
                self._process.kill()
            else:
                os.killpg(self._process.get_pid(), signal.SIGKILL if kill else signal.SIGTERM)

    async def _report_exit(self, process: asyncio.SubprocessTransport) -> None:
        for timer in self._timers:
            timer.cancel()
        with contextlib.suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._drained.wait(), DRAIN_FOR)
        process.close()

        status = process.get_returncode() or 0
        message = f"the agent was ended by signal {-status}" if status < 0 else f"the agent exited with status {status}"
        if last_words := self._stderr.strip():
            message += f"; its stderr ends:\n{last_words}"
        self._receiver.end(ExitedError(message, status=status, stderr=self._stderr))
        self._gone.set()


if sys.platform != "win32":
    os.register_at_fork(after_in_child=Child.disown_all)
