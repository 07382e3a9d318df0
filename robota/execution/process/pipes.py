"""robota's ends of the pipes to a program. Neither ever blocks the event loop."""

import asyncio
import os
from collections.abc import Callable

Sink = Callable[[bytes], object]

_CHUNK_BYTES = 65_536
_CHUNKS_IN_A_PIPE = 16  # it holds 1 MB at most


class OutputPipe:
    """Hands a program's output to a sink as it arrives."""

    def __init__(self, descriptor: int, sink: Sink) -> None:
        self._descriptor, self._sink, self._loop = descriptor, sink, asyncio.get_running_loop()
        self.closed: asyncio.Future[None] = self._loop.create_future()
        os.set_blocking(descriptor, False)
        self.resume()

    def pause(self) -> None:
        """Until `resume`, the program waits once it has filled the pipe."""
        if not self.closed.done():
            self._loop.remove_reader(self._descriptor)

    def resume(self) -> None:
        if not self.closed.done():
            self._loop.add_reader(self._descriptor, self._read)

    def drain(self) -> None:
        """Take what the pipe holds now, without waiting on a process that keeps it open or full."""
        for _ in range(_CHUNKS_IN_A_PIPE):
            if self.closed.done() or not self._read():
                break

    def close(self) -> None:
        if not self.closed.done():
            self.pause()
            os.close(self._descriptor)
            self.closed.set_result(None)

    def _read(self) -> bool:
        try:
            data = os.read(self._descriptor, _CHUNK_BYTES)
        except BlockingIOError:
            return False
        if data:
            self._sink(data)
        else:
            self.close()
        return bool(data)


class InputPipe:
    """Feeds a program as fast as it reads. What it never reads is dropped."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor, self._loop = descriptor, asyncio.get_running_loop()
        self._unsent = bytearray()
        self._is_finished = False
        self.is_closed = False
        os.set_blocking(descriptor, False)

    def write(self, data: bytes) -> None:
        if not self.is_closed:
            self._unsent += data
            self._send()

    def finish(self) -> None:
        """The program sees the end of its input, after all that was written."""
        self._is_finished = True
        if not self._unsent:
            self.close()

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self._unsent.clear()
            self._loop.remove_writer(self._descriptor)
            os.close(self._descriptor)

    def _send(self) -> None:
        try:
            del self._unsent[: os.write(self._descriptor, self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self.close()
            return
        if self._unsent:
            self._loop.add_writer(self._descriptor, self._send)
        elif self._is_finished:
            self.close()
        else:
            self._loop.remove_writer(self._descriptor)
