"""Accepting connections, and copying bytes between two of them."""

import asyncio
import resource
import socket
import struct
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

CHUNK_BYTES = 65_536
_MOST_HALF_CLOSED = 64

# Descriptors belong to the whole process, so these count across listeners. The oldest comes first.
_connections: set["asyncio.Task[None]"] = set()
_half_closed: dict["Stream", None] = {}


class Stream(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    def reset(self) -> None:
        """End it so that the peer sees a failure, and does not take what it got for the whole."""
        with suppress(OSError, AttributeError):  # it is closed already
            linger = struct.pack("ii", 1, 0)
            self.writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
        self.writer.transport.abort()


class Listener:
    """A server whose connections end with it."""

    _server: asyncio.Server

    def __init__(self, port: int, serve: Callable[[Stream], Awaitable[None]]) -> None:
        self.port, self._serve = port, serve
        self._tasks: set[asyncio.Task[None]] = set()

    @classmethod
    async def start(cls, listener: socket.socket, serve: Callable[[Stream], Awaitable[None]]) -> "Listener":
        self = cls(listener.getsockname()[1], serve)
        self._server = await asyncio.start_server(self._accept, sock=listener)
        return self

    def close(self) -> None:
        self._server.close()
        self.hang_up()

    def hang_up(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        client = Stream(reader, writer)
        # Each takes two descriptors, and robota needs the other half to go on working.
        if len(_connections) >= resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 4:
            client.reset()
            return
        task = asyncio.create_task(self._attend(client))
        for tasks in (self._tasks, _connections):
            tasks.add(task)
            task.add_done_callback(tasks.discard)
        task.add_done_callback(lambda _: writer.close())  # for a task cancelled before its first step

    async def _attend(self, client: Stream) -> None:
        with suppress(OSError, EOFError), ending(client):  # either side may hang up at any time
            await self._serve(client)


@contextmanager
def ending(stream: Stream) -> Iterator[None]:
    """Close it afterwards, or reset it if anything fails."""
    try:
        yield
    except BaseException:
        stream.reset()
        raise
    stream.writer.close()


@contextmanager
def half_closed(silent: Stream) -> Iterator[None]:
    """The other side has stopped sending. It may wait for an answer, or be gone while this never closes.

    TCP does not tell which, so such connections are kept until there are too many.
    """
    _half_closed[silent] = None
    try:
        if len(_half_closed) > _MOST_HALF_CLOSED:
            del _half_closed[oldest := next(iter(_half_closed))]
            oldest.reader.set_exception(ConnectionAbortedError())
        yield
    finally:
        _half_closed.pop(silent, None)


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, size: int | None = None) -> None:
    """`size` bytes, or all up to the end."""
    while size != 0 and (data := await reader.read(min(size or CHUNK_BYTES, CHUNK_BYTES))):
        size = size and size - len(data)
        writer.write(data)
        await writer.drain()
    if size:
        raise EOFError


async def join(client: Stream, server: Stream) -> None:
    """Copy both ways until both have said all. Raises OSError if either fails, for the caller to pass on."""

    async def pass_on(source: Stream, target: Stream) -> None:
        await copy(source.reader, target.writer)
        if target.writer.can_write_eof():
            target.writer.write_eof()

    sending = asyncio.create_task(pass_on(client, server))
    receiving = asyncio.create_task(pass_on(server, client))
    with ending(server):
        try:
            done, _ = await asyncio.wait([sending, receiving], return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
            with half_closed(server if sending.done() else client):
                await asyncio.gather(sending, receiving)
        finally:
            for task in (sending, receiving):
                if not task.cancel() and not task.cancelled():
                    task.exception()  # the first failure is raised, and a second is only its echo
