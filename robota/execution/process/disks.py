"""Noticing that a program is about to fill a disk, on which robota could then not even save the session."""

import asyncio
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_RESERVE_BYTES = 1_000_000_000
_CHECK_SECONDS = 0.05


async def nearly_full(folders: Iterable[Path]) -> str:
    """Returns only once one is, and says which. If one is short already, half the rest may be used."""
    floors = {folder: min(_RESERVE_BYTES, _free(folder) // 2) for folder in folders}
    while True:
        await asyncio.sleep(_CHECK_SECONDS)
        for folder, floor in floors.items():
            if 0 <= (free := _free(folder)) < floor:
                return f"Stopped, as the disk of {folder} was filling up: {free // 10**6:,} MB were left"


def _free(folder: Path) -> int:
    """Negative if that is not known."""
    with suppress(OSError):
        return shutil.disk_usage(folder).free
    return -1
