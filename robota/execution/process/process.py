"""Starting a program under a supervisor, and following it. supervisor.py is the other half."""

import asyncio
import marshal
import os
import re
import signal
import socket
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from robota.execution.process.confine import Confine
from robota.execution.process.disks import nearly_full
from robota.execution.process.launcher import LAUNCHER
from robota.execution.process.pipes import InputPipe, OutputPipe, Sink

_DYING_SECONDS = 1  # that a process may take after SIGKILL, before the supervisor takes over


@dataclass(frozen=True, slots=True)
class Program:
    """What to start. It gets no terminal, and of robota's environment and descriptors only what is here."""

    argv: Sequence[str]  # a bare name is looked up as by a shell: for robota's own, use `find_program`
    directory: Path
    environment: Mapping[str, str]
    input: bytes | None = b""  # all of it. None keeps `Process.stdin` open
    confine: Confine | None = None


class Process:
    """A program and all that it starts. The program may exit long before the rest has ended.

    Whatever is left is stopped when the event loop ends, or robota does.
    """

    def __init__(self, program: Program, stdout: Sink, stderr: Sink | None = None) -> None:
        """Without `stderr`, both streams share one pipe, and so keep their order. Raises OSError."""
        self.pid = 0  # of the program, and so of its process group
        self.survivor = 0  # a process that was still there when the program exited
        self.exit_code: int | None = None
        self.failure = ""  # why the program could not be started
        self.stopped_because = ""  # if it was stopped as a runaway
        self._is_in_namespace = bool(program.confine and program.confine.namespace)
        self.started = asyncio.Event()  # also set if it could not be
        self.exited = asyncio.Event()
        self._all_ended = False  # the supervisor has said that no process is left

        request, sinks = _request(program), [stdout, stderr] if stderr else [stdout]
        self._channel, stdin, outputs = _start_supervisor(program.input != b"", len(sinks))
        self.outputs = [OutputPipe(*each) for each in zip(outputs, sinks, strict=True)]  # stdout is first
        self.stdin = None if stdin is None else InputPipe(stdin)
        if self.stdin and program.input:
            self.stdin.write(program.input)
            self.stdin.finish()
        self.ended = asyncio.create_task(self._follow(request))
        self.ended.add_done_callback(lambda _: self._close())  # for a task cancelled before its first step
        if program.confine:
            watch = asyncio.create_task(self._spare(program.confine.disks))
            self.ended.add_done_callback(lambda _: watch.cancel())

    async def _spare(self, disks: Sequence[Path]) -> None:
        self.stopped_because = await nearly_full(disks)
        await self.kill()

    async def own_pid(self) -> int:
        """The number by which commands like it know the program, or what it left. 0 if that has ended."""
        if not self._is_in_namespace:
            return self.survivor or self.pid
        while not self.exited.is_set():
            if child := await asyncio.to_thread(_leading_child, self.pid):
                return _pid_inside(child)
            await asyncio.sleep(0.005)
        return _pid_inside(self.survivor)

    async def stop(self) -> None:
        """End every process: SIGTERM, then SIGKILL. That goes ahead even if this call is cancelled."""
        self._ask_to_stop()
        await asyncio.wait([self.ended])

    async def kill(self) -> None:
        """Like `stop`, but the program and its process group get no time to tidy up."""
        try:
            if self.pid and not self.exited.is_set():
                self._kill_group()
                # If that was all, the supervisor is spared a search of every process on the machine.
                with suppress(TimeoutError):
                    await asyncio.wait_for(self.exited.wait(), _DYING_SECONDS)
        finally:
            self._ask_to_stop()
        await asyncio.wait([self.ended])

    def drain(self) -> None:
        """Hand over the output that has been written so far."""
        for pipe in self.outputs:
            pipe.drain()

    def _ask_to_stop(self) -> None:
        with suppress(OSError):
            self._channel.shutdown(socket.SHUT_WR)

    def _kill_group(self) -> None:
        inside = _leading_child(self.pid) if self._is_in_namespace else 0
        for group in filter(None, (inside, self.pid)):
            with suppress(OSError):
                os.killpg(group, signal.SIGKILL)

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
            if not self.pid:
                self.failure = self.failure or "its supervisor was ended"
            elif not self._all_ended:
                self._kill_group()  # the supervisor was killed before it could end the program
            self.drain()
        finally:
            self._close()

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

    def _close(self) -> None:
        for pipe in self.outputs:
            pipe.close()
        if self.stdin:
            self.stdin.close()
        self._channel.close()
        self.started.set()
        self.exited.set()


def describe_exit(code: int | None) -> str:
    if code is None:
        return "Killed"
    return f"Exit code {code}" if code >= 0 else f"Ended by signal {-code} ({signal.strsignal(-code)})"


def _leading_child(parent: int) -> int:
    """A sandbox's own process stays outside, and the program is its child, with a group of its own."""
    from robota.execution.process.supervisor import processes_from_proc

    return next((pid for pid, relations in processes_from_proc().items() if relations == (parent, pid)), 0)


def _pid_inside(pid: int) -> int:
    """In the process namespace just below robota's."""
    with suppress(OSError):
        if found := re.search(rb"(?m)^NSpid:\t\d+\t(\d+)", Path(f"/proc/{pid}/status").read_bytes()):
            return int(found[1])
    return 0


def _request(program: Program) -> bytes:
    """Sent as data, since Python would add to an environment that the supervisor inherited."""
    confine = program.confine
    argv = confine.wrap([*program.argv], program.directory) if confine else program.argv
    namespace = tuple(confine.namespace) if confine and confine.namespace else None
    variables = {**program.environment, "PWD": str(program.directory)}
    environment = {os.fsencode(name): os.fsencode(value) for name, value in variables.items()}
    return marshal.dumps(([*map(os.fsencode, argv)], os.fsencode(program.directory), environment, namespace))


def _start_supervisor(has_input: bool, output_count: int) -> tuple[socket.socket, int | None, list[int]]:
    """The socket to a new supervisor, and our ends of the pipes for input and output."""
    with ExitStack() as theirs, ExitStack() as ours:
        channel, their_channel = socket.socketpair()
        ours.enter_context(channel)
        theirs.enter_context(their_channel)
        if has_input:
            their_stdin, stdin = _pipe(theirs, ours)
        else:  # not an empty pipe, which a program such as ripgrep would search in place of its files
            their_stdin, stdin = theirs.enter_context(open(os.devnull, "rb", 0)).fileno(), None
        outputs, their_outputs = zip(*(_pipe(ours, theirs) for _ in range(output_count)), strict=True)
        LAUNCHER.launch([their_channel.fileno(), their_stdin, *their_outputs])
        ours.pop_all()
    channel.setblocking(False)
    return channel, stdin, [*outputs]


def _pipe(reader: ExitStack, writer: ExitStack) -> tuple[int, int]:
    """Each end is closed with the stack of its owner."""
    read_end, write_end = os.pipe()
    reader.callback(os.close, read_end)
    writer.callback(os.close, write_end)
    return read_end, write_end
