"""Files that are only of use together, and files that a program holds open."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from robota.execution.changes.contents import EMPTY, id_in_place

_LOGS = ("-wal", "-journal", ".wal")  # SQLite's and DuckDB's. Beside another version they corrupt a database
_SCRATCH = "-shm"  # SQLite makes it again from the log, and even a reader changes it
# A folder with one of these is one database: of PostgreSQL, MySQL, MongoDB, LevelDB or RocksDB, and LMDB.
_MARKERS = (("PG_VERSION",), ("ibdata1",), ("WiredTiger",), ("CURRENT", "LOCK"), ("data.mdb", "lock.mdb"))
UNKNOWN = "not kept"  # stands for a content id


def is_scratch(path: str | Path) -> bool:
    return str(path).endswith(_SCRATCH)


def main_file(path: str) -> str:
    suffix = next((it for it in (*_LOGS, _SCRATCH) if path.endswith(it) and not path.endswith(f"/{it}")), "")
    return path.removesuffix(suffix)


def beside(path: str) -> list[str]:
    """The other paths whose contents have to fit this one's, whether they exist or not."""
    main = main_file(path)
    return [main + suffix for suffix in ("", *_LOGS) if main + suffix != path]


def company_on_disk(path: str) -> dict[str, str]:
    """The content id of each of those, by name. An empty log is as good as none."""
    found = {}
    for other in filter(os.path.isfile, beside(path)):
        try:
            found[os.path.basename(other)] = id_in_place(other, os.lstat(other))
        except OSError:
            found[os.path.basename(other)] = UNKNOWN
    return {name: content for name, content in found.items() if content != EMPTY}


def groups(paths: Iterable[Path]) -> dict[Path, Path]:
    """For each path, the file or folder that stands for all that go back together with it."""

    @cache
    def database_at(folder: Path) -> Path | None:
        if folder == folder.parent:
            return None
        is_marked = any(all(os.path.lexists(folder / name) for name in names) for names in _MARKERS)
        return database_at(folder.parent) or (folder if is_marked else None)

    return {path: database_at(path.parent) or Path(main_file(str(path))) for path in paths}


def holders(wanted: Iterable[Path]) -> dict[Path, str]:
    """By group, a program that has one of its files open to write. It would not notice a new version."""
    import psutil  # type: ignore[import-untyped]

    found, wanted = {}, set(wanted)
    for process in psutil.process_iter() if wanted else ():
        with suppress(psutil.Error, OSError):  # it has ended, or is another user's
            for file in process.open_files():
                path = Path(main_file(file.path))
                if getattr(file, "mode", "") != "r":  # only Linux tells
                    for group in wanted.intersection((path, *path.parents)):
                        found[group] = f"{process.name()} (process {process.pid}) has it open"
    return found
