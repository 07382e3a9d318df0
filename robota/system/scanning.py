"""Looking through the same tree again and again, at the cost of one `stat` for each unchanged directory."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

_SETTLED_NS = 100_000_000  # what changed more recently may change again within one clock tick

Entries = list[os.DirEntry[str]]

_times: ContextVar[dict[str, int]] = ContextVar("times")  # when each directory last changed


@contextmanager
def one_look() -> Iterator[None]:
    """Within this, all scanners share one `stat` of each directory. Call `look_again` after a change."""
    token = _times.set({})
    try:
        yield
    finally:
        _times.reset(token)


def look_again() -> None:
    _times.get({}).clear()


def is_settled(changed: int) -> bool:
    """Whether a further change is sure to get a later time than this one, in nanoseconds."""
    return time.time_ns() - changed > _SETTLED_NS


class Picked(NamedTuple):
    found: list[str]
    folders: list[str]  # to look through next


class Scanner:
    def __init__(self, pick: Callable[[str, Entries], Picked]) -> None:
        """`pick` gets a directory and its entries, and may go by their names and kinds alone."""
        self._pick = pick
        self._remembered: dict[str, tuple[int, Picked]] = {}

    def scan(
        self, starts: Iterable[str], retry: Callable[[str], bool] = lambda folder: False
    ) -> Iterator[str]:
        """`retry` hears of a directory that may not be listed, and says whether to try once more."""
        waiting, retried, times = list(starts), set(), _times.get({})
        while waiting:
            try:
                if (changed := times.get(folder := waiting.pop())) is None:
                    changed = times[folder] = os.stat(folder).st_ctime_ns
                seen = self._remembered.get(folder)
                picked = seen[1] if seen and seen[0] == changed else self._list(folder, changed)
            except OSError as error:
                if isinstance(error, PermissionError) and folder not in retried and retry(folder):
                    retried.add(folder)
                    waiting.append(folder)
                continue
            waiting += picked.folders
            yield from picked.found

    def _list(self, folder: str, changed: int) -> Picked:
        remembered = changed if is_settled(changed) else -1
        with os.scandir(folder) as entries:
            picked = self._pick(folder, list(entries))
        self._remembered[folder] = (remembered, picked)
        return picked
