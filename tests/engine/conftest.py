import asyncio

import pytest

from robota.assemble import assemble
from robota.core.events import Answer, ApprovalRequested
from robota.settings.load import load_settings
from robota.settings.resolved import Flags
from tests.support import write


class Driver:
    """A real engine on the fake API, with a record of its events."""

    def __init__(self, engine):
        self.engine, self.events = engine, []
        engine.subscribe(self.events.append)

    @property
    def agent(self):
        return self.engine._sessions.agent

    @property
    def reversals(self):
        return self.engine._sessions.reversals

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    async def until(self, kind, count=1):
        async with asyncio.timeout(30):
            while len(self.of(kind)) < count:
                await asyncio.sleep(0.005)
        return self.of(kind)[count - 1]

    def answers(self, *lines):
        """Answer the coming approvals as a person would type it."""
        self.engine.attend()
        waiting = list(lines)

        def answer(event):
            if isinstance(event, ApprovalRequested) and waiting:
                self.engine.answer(event.id, Answer.parse(waiting.pop(0)))

        self.engine.subscribe(answer)

    async def ask(self, text="go"):
        end = await self.engine.prompt(text)
        assert end.status == "done", end.error
        return end


@pytest.fixture
async def start(project, home, api):
    drivers = []

    def start(settings=None, *, newest=False, resume=None, fork=False, cwd=project, **flags):
        settings = settings or {}
        provider = {"retrySeconds": 0.001} | settings.get("provider", {})
        write(home / ".robota/settings.json", settings | {"provider": provider})
        engine = assemble(load_settings(cwd, Flags(**flags)), newest=newest, resume=resume, fork=fork)
        drivers.append(Driver(engine))
        return drivers[-1]

    yield start
    for driver in drivers:
        await driver.engine.close()
