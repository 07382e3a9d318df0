"""The one loopback that a session's commands share, and the ports that lead in and out of it."""

import asyncio
import socket
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from pathlib import Path

from robota.core.errors import UsageError
from robota.execution.sandbox.backend import LOOPBACK
from robota.execution.sandbox.streams import Listener, Stream, join

# As /proc/net spells them: 127.0.0.1, and "any address" in IPv4 and IPv6.
_ANSWERS_ON_LOOPBACK = ("0100007F", "7F000001", "0" * 8, "0" * 32)


class Loopback:
    def __init__(self, new_socket: Callable[[int], socket.socket]) -> None:
        """`new_socket` makes one of the given family inside."""
        self._socket = new_socket
        self._inward: dict[int, Listener] = {}
        self._outward: dict[int, Listener] = {}
        self._may_leave: Callable[[int], bool] = lambda port: False

    def listen(self, port: int = 0) -> socket.socket:
        """A listener that commands can connect to."""
        return _listening(self._socket(socket.AF_INET), port)

    async def connect(self, port: int) -> Stream:
        """To a command's server. Some listen on IPv6 alone when they are told `localhost`."""
        try:
            return await self._connect(socket.AF_INET, LOOPBACK, port)
        except OSError as refused:
            with suppress(OSError):
                return await self._connect(socket.AF_INET6, "::1", port)
            raise refused from None

    async def publish(self, port: int) -> int:
        """Let the user's programs reach a port inside. Returns the port outside: the same, if it is free."""
        if port not in self._inward:
            try:
                if port in self._outward:
                    raise ConnectionRefusedError
                (await self.connect(port)).writer.close()
            except OSError:
                raise UsageError(f"Nothing in the sandbox listens on port {port}.") from None
            try:
                listener = _listening(socket.socket(), port)
            except OSError:
                listener = _listening(socket.socket(), 0)
            self._inward[port] = await Listener.start(listener, partial(self._lead_in, port))
        return self._inward[port].port

    @property
    def published(self) -> dict[int, int]:
        return {port: listener.port for port, listener in self._inward.items()}

    def unpublish(self) -> None:
        while self._inward:
            self._inward.popitem()[1].close()

    async def lead_out(self, ports: Collection[int], allowed: Callable[[int], bool]) -> None:
        """Have these ports of the user's own loopback answer inside, for as long as `allowed` says so."""
        self._may_leave = allowed
        wanted = set(ports) - set(self.published.values())
        for port in self._outward.keys() - wanted:
            self._outward.pop(port).close()
        for port in wanted - self._outward.keys():
            with suppress(OSError):  # a command's own server has the port
                self._outward[port] = await Listener.start(self.listen(port), partial(self._lead_out, port))

    def hang_up(self) -> None:
        """No command is left, so none waits for an answer from the user's servers."""
        for listener in self._outward.values():
            listener.hang_up()

    def close(self) -> None:
        for listener in (*self._inward.values(), *self._outward.values()):
            listener.close()

    async def _lead_in(self, port: int, client: Stream) -> None:
        if port not in self._outward:
            await join(client, await self.connect(port))

    async def _lead_out(self, port: int, client: Stream) -> None:
        if self._may_leave(port):
            await join(client, Stream(*await asyncio.open_connection(LOOPBACK, port)))

    async def _connect(self, family: int, host: str, port: int) -> Stream:
        inside = self._socket(family)
        try:
            await asyncio.get_running_loop().sock_connect(inside, (host, port))
        except BaseException:
            inside.close()
            raise
        return Stream(*await asyncio.open_connection(sock=inside))


def host_ports() -> set[int]:
    """The ports on which the user's own loopback answers."""
    ports = set()
    for table in ("tcp", "tcp6"):
        with suppress(OSError):
            for row in Path("/proc/net", table).read_text().splitlines()[1:]:
                _, local, _, state, *_ = row.split()
                address, _, port = local.partition(":")
                if state == "0A" and address in _ANSWERS_ON_LOOPBACK:
                    ports.add(int(port, 16))
    return ports


def _listening(listener: socket.socket, port: int) -> socket.socket:
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((LOOPBACK, port))
        listener.listen()
    except OSError:
        listener.close()
        raise
    return listener
