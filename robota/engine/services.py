"""What lives as long as the process. Only the code that builds other parts takes all of it."""

import asyncio

from robota.engine.events import Events
from robota.engine.questions import Questions
from robota.engine.requests.providers import ProviderPool
from robota.engine.sandboxing import Sandboxing
from robota.tools.toolbox import Toolbox

_MOST_SUBAGENTS = 4  # at a time


class Services:
    def __init__(
        self, events: Events, providers: ProviderPool, toolbox: Toolbox, sandbox: Sandboxing
    ) -> None:
        self.events, self.providers, self.toolbox, self.sandbox = events, providers, toolbox, sandbox
        self.questions = Questions(events.emit)
        # A search takes several descriptors and a process, so the reads of a reply queue for these.
        self.reading_slots = asyncio.Semaphore(8)
        self.subagent_slots = asyncio.Semaphore(_MOST_SUBAGENTS)
