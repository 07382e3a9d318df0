"""Handing events to the front ends."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from robota.core.events import Event, Notice


class Events:
    """Listeners hear each event in the order in which they subscribed."""

    def __init__(self) -> None:
        self._listeners: list[Callable[[Event], None]] = []
        self.mask: Callable[[str], str] = lambda text: text  # notices quote hooks, and end up in CI's logs

    def subscribe(self, listener: Callable[[Event], None]) -> None:
        self._listeners.append(listener)

    def emit(self, event: Event) -> None:
        if isinstance(event, Notice):
            event = replace(event, text=self.mask(event.text))
        for listener in list(self._listeners):
            try:
                listener(event)
            except Exception as error:
                # A fault in a display must not end the run, nor leave a call without its result.
                report = {"message": f"Could not show {type(event).__name__}", "exception": error}
                asyncio.get_running_loop().call_exception_handler(report)

    def notice(self, text: str) -> None:
        self.emit(Notice(text))
