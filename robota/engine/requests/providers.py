"""The process's connections to providers, and what it has learnt through them."""

from collections.abc import Callable

from robota.core.events import Exchange
from robota.provider.base import Provider
from robota.provider.known_limits import KnownLimits
from robota.settings.resolved import Connection


class ProviderPool:
    def __init__(self, connect: Callable[[Connection], Provider]) -> None:
        self._connect = connect
        self._providers: dict[Connection, Provider] = {}
        self.limits = KnownLimits()
        self.exchanges: list[Exchange] = []  # of the run under way, its subagents' too

    def get(self, connection: Connection) -> Provider:
        """Each stays open to the end, as a switch may come while a request is under way."""
        if connection not in self._providers:
            self._providers[connection] = self._connect(connection)
        return self._providers[connection]

    async def close(self) -> None:
        for provider in self._providers.values():
            await provider.close()
