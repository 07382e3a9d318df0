"""Following links to the user's toolchains. That is done for dozens of paths before every command."""

import os
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from robota.system.paths import real

_MOST_LINKS = 40


class Resolved(NamedTuple):
    real: Path
    links: tuple[tuple[Path, str], ...]  # each that is followed on the way, by its real place, with its text
    version: tuple[int, int, int]  # it changes whenever the file does, or a folder's list of names


def existing(paths: Iterable[Path]) -> dict[Path, Resolved]:
    """Those that exist. The links are read again only when a path leads to something new or changed."""
    found = {}
    for path in paths:
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            continue
        found[path] = _resolve(path, (status.st_dev, status.st_ino, status.st_ctime_ns))
    return found


@lru_cache(1024)
def _resolve(path: Path, version: tuple[int, int, int]) -> Resolved:
    end = real(path)
    return Resolved(end, () if end == path else tuple(_links(path, _MOST_LINKS)), version)


def _links(path: Path, most: int) -> Iterator[tuple[Path, str]]:
    for each in (*reversed(path.parents), path):
        if most and os.path.islink(each):
            link, target = real(each.parent) / each.name, os.readlink(each)
            yield link, target
            yield from _links(link.parent / target / path.relative_to(each), most - 1)
            return
