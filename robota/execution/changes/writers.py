"""The files that each robota of this user has lately written, so that none takes another's for its own."""

import json
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from robota.execution.changes.contents import id_in_place
from robota.system.paths import data_dir, names_in

_MINUTE = 60 * 10**9  # there is a file for each, so that a reader opens only the few that concern it
_KEPT_MINUTES = 24 * 60
_ANNOUNCED_EARLY_NS = 500_000_000  # another robota announces a write a moment before it makes it


class Write(NamedTuple):
    time: int
    writer: str
    before: str | None
    after: str | None


def _folder() -> Path:
    return data_dir() / "writes"


def announce(writer: str, writes: Iterable[tuple[str, str | None, str | None]]) -> None:
    """Call this just before the files are written. Each has its path, and its content ids before and after.

    If it fails, other robotas only mark the files as uncertain.
    """
    now = time.time_ns()
    rows = "".join(json.dumps([path, now, writer, before, after]) + "\n" for path, before, after in writes)
    with suppress(OSError):
        path = _folder() / str(now // _MINUTE)
        if not path.exists():
            _folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            for old in set(names_in(_folder())) - set(_minutes_since(now - _KEPT_MINUTES * _MINUTE)):
                (_folder() / old).unlink(missing_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "wb", buffering=0) as file:
            file.write(rows.encode())


def writes_during(start: int) -> dict[str, list[Write]]:
    """By path, oldest first. One that was announced just before `start` may have been made after it."""
    start -= _ANNOUNCED_EARLY_NS
    writes: dict[str, list[Write]] = {}
    for name in _minutes_since(start):
        with suppress(OSError), (_folder() / name).open("rb") as file:
            for row in file:
                with suppress(ValueError, TypeError):  # a row that is being written
                    path, *fields = json.loads(row)
                    if (write := Write(*fields)).time >= start:
                        writes.setdefault(path, []).append(write)
    return writes


def after_writes(content: str | None, writes: Iterable[Write], start: int) -> str | None:
    """What a file holds that held `content` at `start`, if nothing but these writes touched it since."""
    for write in writes:
        content = write.after if write.before == content and write.time >= start else content
    return content


@contextmanager
def announcing(paths: Sequence[Path]) -> Iterator[None]:
    """For files that robota writes outside any tool, such as its settings."""
    before = list(map(_content_of, paths))
    try:
        yield
    finally:
        announce("robota", zip(map(str, paths), before, map(_content_of, paths), strict=True))


def _content_of(path: Path) -> str | None:
    try:
        return id_in_place(path, path.lstat())
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError:  # as while a job writes it. Taken for absent, the job's file would pass for robota's
        return "unreadable"


def _minutes_since(start: int) -> list[str]:
    return sorted(name for name in names_in(_folder()) if name.isdecimal() and int(name) >= start // _MINUTE)
