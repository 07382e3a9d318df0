"""Running a program until it exits, bounded in time and in memory."""

import asyncio
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any

from robota.execution.process.process import Process, Program

MAX_STREAM_BYTES = 2_000_000  # the rest is read and dropped, so that the program can finish
_SETTLE_SECONDS = 0.2  # for the last output, since a process that it left running may keep the pipes open

Take = Callable[[bytes], bool]  # is given each piece of stdout, and says whether it wants more


@dataclass(frozen=True, slots=True)
class Captured:
    exit_code: int | None = None  # None if it did not start or was stopped
    stdout: bytes = b""
    stderr: bytes = b""
    timed_out: bool = False
    failure: str = ""  # why it could not be started
    # Done once what it left in the background has ended.
    left_running: "asyncio.Future[None] | None" = field(default=None, compare=False)


async def capture(
    program: Program, limit: AbstractAsyncContextManager[object], take: Take | None = None
) -> Captured:
    """The program is killed if `limit` raises TimeoutError, `take` has had enough, or this is cancelled.

    If it exits by itself, what it left running goes on until robota ends, and that output is dropped.
    """
    collector = _Collector(take)
    try:
        process = Process(program, collector.add_stdout, collector.add_stderr)
    except (OSError, ValueError) as error:
        return Captured(failure=str(error))
    timed_out = False
    try:
        async with limit:
            await _exit_or(collector.has_enough, process)
    except TimeoutError:
        timed_out = True
    finally:
        if was_stopped := not process.exited.is_set():
            collector.stop_taking()
            await process.kill()
    try:
        if still_open := [pipe.closed for pipe in process.outputs if not pipe.closed.done()]:
            await asyncio.wait(still_open, timeout=_SETTLE_SECONDS)
            process.drain()
    finally:
        stdout, stderr = collector.finish()
    exit_code = None if was_stopped or timed_out or collector.has_enough.done() else process.exit_code
    left_running = process.ended if process.survivor and not process.ended.done() else None
    return Captured(exit_code, stdout, stderr, timed_out, process.failure, left_running)


async def _exit_or(other: "asyncio.Future[None]", process: Process) -> None:
    exited: asyncio.Future[Any] = asyncio.create_task(process.exited.wait())
    try:
        await asyncio.wait([exited, other], return_when=asyncio.FIRST_COMPLETED)
    finally:
        exited.cancel()


class _Collector:
    def __init__(self, take: Take | None) -> None:
        self._take = take
        self._stdout, self._stderr = bytearray(), bytearray()
        self._wants_stdout = self._wants_stderr = True
        self.has_enough: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    def add_stdout(self, data: bytes) -> None:
        if not self._wants_stdout:
            return
        if not self._take:
            self._stdout += data[: MAX_STREAM_BYTES - len(self._stdout)]
            return
        try:
            if not self._take(data):
                self.has_enough.set_result(None)
        except Exception as error:  # the event loop is the caller here, and would only log it
            self.has_enough.set_exception(error)
        self._wants_stdout = not self.has_enough.done()

    def add_stderr(self, data: bytes) -> None:
        if self._wants_stderr:
            self._stderr += data[: MAX_STREAM_BYTES - len(self._stderr)]

    def stop_taking(self) -> None:
        self._wants_stdout = False

    def finish(self) -> tuple[bytes, bytes]:
        """Raises what `take` raised."""
        self._wants_stdout = self._wants_stderr = False
        if self.has_enough.done():
            self.has_enough.result()
        return bytes(self._stdout), bytes(self._stderr)
