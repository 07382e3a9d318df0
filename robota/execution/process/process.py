"""The one way in which a tool runs a command. supervisor.py is the other half."""

import asyncio
import marshal
import os
import shutil
import signal
import socket
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO

from robota.core.errors import ToolError
from robota.execution.process.launcher import LAUNCHER
from robota.execution.process.output import Output
from robota.system.programs import find_program

_UNATTENDED = {
    "TERM": "dumb",
    **dict.fromkeys(("PAGER", "GIT_PAGER", "GH_PAGER", "MANPAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "true"),
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
}
# These name the user's terminal, and a passphrase dialog would open it by that name.
_TERMINAL_NAMES = ("GPG_TTY", "SSH_TTY")

# Linux limits one argument to 128 KB. A longer command arrives on stdin, which is then closed.
_MAX_ARGUMENT_BYTES = 100_000
_FROM_STDIN = 'IFS= read -r -d "" BASH_EXECUTION_STRING; exec </dev/null; eval "$BASH_EXECUTION_STRING"'
_CHUNK_BYTES = 65_536


class Process:
    """A shell and all that it starts. The shell may exit long before the rest has ended."""

    def __init__(
        self,
        command: str,
        directory: Path,
        environment: Mapping[str, str],
        output: Output,
        confine: Callable[[list[str], Path], list[str]] | None = None,
    ) -> None:
        self.command = command
        self.output = output
        self.pid = 0  # of the shell, and so of its process group
        self.survivor = 0  # a process that was still there when the shell exited
        self.exit_code: int | None = None
        self.failure: str | None = None  # why the shell could not be started
        self.started = asyncio.Event()
        self.exited = asyncio.Event()
        self._all_ended = False  # the supervisor has said that no process is left

        script = command.encode()  # UTF-8, whatever the locale
        is_long = len(script) > _MAX_ARGUMENT_BYTES
        argv = [_find_bash(environment), "--norc", "-c", _FROM_STDIN if is_long else os.fsdecode(script)]
        request = _request(confine(argv, directory) if confine else argv, directory, environment)
        self._channel, self._pipe = _start_supervisor(script if is_long else None)
        asyncio.get_running_loop().add_reader(self._pipe, self._collect)
        self.ended = asyncio.create_task(self._follow(request))

    async def stop(self) -> None:
        """End every process of the command. Once asked for, that happens even if this call is cancelled."""
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)
        await asyncio.wait([self.ended])

    def drain(self) -> None:
        """Take what the pipe holds now, without waiting on a process that keeps it open or full."""
        for _ in range(16):  # a pipe holds 1 MB at most
            if self.ended.done() or not self._collect():
                break
        self.output.flush()

    def _collect(self) -> bool:
        try:
            data = os.read(self._pipe, _CHUNK_BYTES)
        except BlockingIOError:
            return False
        if data:
            self.output.add(data)
        else:
            asyncio.get_running_loop().remove_reader(self._pipe)
        return bool(data)

    async def _follow(self, request: bytes) -> None:
        loop = asyncio.get_running_loop()
        try:
            with suppress(ConnectionError):
                await loop.sock_sendall(self._channel, request)
            with suppress(ConnectionError):
                pending = b""
                while not self._all_ended and (data := await loop.sock_recv(self._channel, 4096)):
                    *lines, pending = (pending + data).split(b"\n")
                    for line in lines:
                        self._note(*line.decode().split(" ", 1))
            if self.pid and not self._all_ended:
                with suppress(OSError):  # the supervisor was killed before it could end the command
                    os.killpg(self.pid, signal.SIGKILL)
            self.drain()
        finally:
            loop.remove_reader(self._pipe)
            os.close(self._pipe)
            self._channel.close()
            self.started.set()
            self.exited.set()

    def _note(self, event: str, detail: str = "") -> None:
        if event == "started":
            self.pid = int(detail)
            self.started.set()
        elif event == "exited":
            self.exit_code, self.survivor = map(int, detail.split())
            self.exited.set()
        elif event == "ended":
            self._all_ended = True
        else:
            self.failure = detail


def describe_exit(code: int | None) -> str:
    if code is None:
        return "Killed"
    return f"Exit code {code}" if code >= 0 else f"Ended by signal {-code} ({signal.strsignal(-code)})"


def _find_bash(environment: Mapping[str, str]) -> str:
    if bash := find_program("bash", environment):
        return bash
    raise ToolError(
        "bash is not installed, and no other shell is used in its place.", "Ask the user to add it."
    )


def _request(argv: list[str], directory: Path, environment: Mapping[str, str]) -> bytes:
    """Sent as data, since Python would add to an environment that the supervisor inherited."""
    variables = {**environment, **_UNATTENDED, "PWD": str(directory)}
    encoded = {os.fsencode(k): os.fsencode(v) for k, v in variables.items() if k not in _TERMINAL_NAMES}
    program = shutil.which(argv[0]) or argv[0]
    return marshal.dumps(([os.fsencode(a) for a in (program, *argv[1:])], os.fsencode(directory), encoded))


def _start_supervisor(stdin: bytes | None) -> tuple[socket.socket, int]:
    """The socket to a new supervisor, and the pipe that carries both stdout and stderr."""
    with ExitStack() as theirs, ExitStack() as ours:
        channel, their_channel = socket.socketpair()
        ours.enter_context(channel)
        theirs.enter_context(their_channel)
        pipe, their_pipe = os.pipe()
        ours.callback(os.close, pipe)
        theirs.callback(os.close, their_pipe)
        if stdin is None:
            source: IO[bytes] = theirs.enter_context(open(os.devnull, "rb"))
        else:
            source = theirs.enter_context(tempfile.TemporaryFile())
            source.write(stdin)
            source.seek(0)
        LAUNCHER.launch([their_channel.fileno(), source.fileno(), their_pipe])
        ours.pop_all()
    channel.setblocking(False)
    os.set_blocking(pipe, False)
    return channel, pipe
