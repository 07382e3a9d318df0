"""Accepting connections, and copying bytes between two of them."""

import asyncio
import socket
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from typing import NamedTuple

CHUNK_BYTES = 65_536


class Stream(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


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
        for task in self._tasks:
            task.cancel()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        task = asyncio.create_task(self._attend(Stream(reader, writer)))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _attend(self, client: Stream) -> None:
        with suppress(OSError, EOFError):  # either side may hang up at any time
            await self._serve(client)


async def copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter, size: int | None = None) -> None:
    """`size` bytes, or all up to the end."""
    while size != 0 and (data := await reader.read(min(size or CHUNK_BYTES, CHUNK_BYTES))):
        size = size and size - len(data)
        writer.write(data)
        await writer.drain()


async def join(client: Stream, server: Stream) -> None:
    """Copy both ways until the server has said all. The client may stop sending before that."""

    async def send() -> None:
        try:
            await copy(client.reader, server.writer)
            if server.writer.can_write_eof():
                server.writer.write_eof()
        except OSError:
            server.writer.close()

    sending = asyncio.create_task(send())
    with closing(server.writer):
        try:
            await copy(server.reader, client.writer)
        finally:
            sending.cancel()
