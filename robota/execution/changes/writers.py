"""The files that each robota of this user has lately written, so that none takes another's for its own."""

import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from robota.system.paths import data_dir, names_in

_MINUTE = 60 * 10**9  # there is a file for each, so that a reader opens only the few that concern it
_KEPT_MINUTES = 24 * 60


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


def writes_since(start: int) -> dict[str, list[Write]]:
    """By path, oldest first."""
    writes: dict[str, list[Write]] = {}
    for name in _minutes_since(start):
        with suppress(OSError), (_folder() / name).open("rb") as file:
            for row in file:
                with suppress(ValueError, TypeError):  # a row that is being written
                    path, *fields = json.loads(row)
                    if (write := Write(*fields)).time >= start:
                        writes.setdefault(path, []).append(write)
    return writes


def _minutes_since(start: int) -> list[str]:
    return sorted(name for name in names_in(_folder()) if name.isdecimal() and int(name) >= start // _MINUTE)
