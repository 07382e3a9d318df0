import asyncio
import itertools
import json

import pytest

from robota.assemble import assemble
from robota.frontends.rpc.protocol import Protocol
from robota.settings.load import load_settings
from robota.settings.resolved import Flags


class Client:
    """The real protocol and engine, without a process around them."""

    def __init__(self, directory, approval_seconds=None, **flags):
        self.frames, self._taken, self._ids = [], set(), itertools.count(1)
        engine = assemble(load_settings(directory, Flags(**flags)))
        self.protocol = Protocol(engine, self._hear, approval_seconds=approval_seconds)

    def _hear(self, frame):
        self.frames.append(json.loads(json.dumps(frame)))

    async def send(self, line):
        await self.protocol.receive(json.dumps(line) if isinstance(line, dict) else line, self._hear)

    async def next(self, type, **fields):
        """The first such frame that has not been asked for before."""
        wanted = {"type": type, **fields}
        async with asyncio.timeout(30):
            while True:
                for index, frame in enumerate(self.frames):
                    if index not in self._taken and all(frame.get(key) == wanted[key] for key in wanted):
                        self._taken.add(index)
                        return frame
                await asyncio.sleep(0.005)

    async def response(self, type, **fields):
        command = {"type": type, "id": next(self._ids), **fields}
        await self.send(command)
        return await self.next("response", id=command["id"])

    async def call(self, type, **fields):
        response = await self.response(type, **fields)
        assert response["success"], response["error"]
        return response["data"]

    async def refusal(self, type, **fields):
        response = await self.response(type, **fields)
        assert not response["success"]
        return response["error"]

    async def run(self, message, **fields):
        await self.call("prompt", message=message, **fields)
        return await self.next("agent_end")

    async def answer(self, method, value, **fields):
        request = await self.next("extension_ui_request", method=method)
        await self.call("extension_ui_response", id=request["id"], value=value, **fields)
        return request

    def all(self, type):
        return [frame for frame in self.frames if frame["type"] == type]


@pytest.fixture
async def connect(project, api):
    clients = []

    def start(**flags):
        clients.append(Client(project, **flags))
        return clients[-1]

    yield start
    for client in clients:
        await client.protocol.close(0)


@pytest.fixture
async def client(connect):
    return connect()
