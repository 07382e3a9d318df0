"""What no first request needs is imported on first use. This loads it earlier, while robota only waits."""

import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module

FOR_CALLS = ("robota.permissions.shell_judge", "robota.undo.store")
FOR_COMMANDS = ("robota.engine.commands.table",)


@cache
def start(modules: tuple[str, ...]) -> None:
    """Whoever needs one of them meanwhile waits on Python's lock for that module."""
    if missing := [name for name in modules if name not in sys.modules]:
        threading.Thread(target=_load, args=(missing,), name="preloading").start()


def _load(modules: list[str]) -> None:
    for name in modules:
        with suppress(Exception):  # its first use fails in the same way, and reports it
            import_module(name)
