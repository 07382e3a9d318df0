"""Where the copies of one repository lie in the data directory, and what is remembered of each.

git/<repository>/config.json, private/   what commands set and installed, shared by all its copies
                 real/                   where the sandbox shows the real objects
                 <number>/git/           a copy, which one robota at a time holds
                 <number>/base*/         its refs and index as they were when last carried over
git/running/                             a note for each copy in use, which only a kill leaves there
"""

import fcntl
import hashlib
import itertools
import json
import os
from dataclasses import dataclass, field
from pathlib import Path

from robota.execution.sandbox.git_copy.folder import Stamps
from robota.system.atomic import write_atomically
from robota.system.paths import data_dir, real


@dataclass(slots=True)
class Record:
    """Only what JSON can hold, so that the next robota can finish after a kill."""

    writable: list[str] = field(default_factory=list)
    trees: dict[str, str] = field(default_factory=dict)  # those that commands may work in, by their prefix
    hidden: dict[str, list[str]] = field(default_factory=dict)  # tracked paths, likewise
    excluded: list[str] = field(default_factory=list)  # what git is not to see as new files
    base: str = "base"
    real: Stamps = field(default_factory=dict)  # of the original of each file in the copy
    copy: Stamps = field(default_factory=dict)  # of each file in the copy that holds nothing new
    config: str = ""  # the text of the copy's, likewise


def store_of(common: Path) -> Path:
    return real(data_dir()) / "git" / hashlib.sha256(os.fsencode(common)).hexdigest()[:16]


class Slot:
    def __init__(self, path: Path) -> None:
        """Raises BlockingIOError if a robota holds it."""
        self.path, self.store = path, path.parent
        self._note = self.store.parent / "running" / f"{self.store.name}-{path.name}"
        for folder in (
            self._note.parent,
            *(self.store / it for it in ("private", "real", "empty")),
            path / "git",
        ):
            folder.mkdir(parents=True, exist_ok=True)
        self.store.chmod(0o700)
        self._descriptor = os.open(path, os.O_RDONLY)
        try:
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            os.close(self._descriptor)
            raise

    @classmethod
    def first_free(cls, common: Path) -> "Slot":
        for number in itertools.count():
            try:
                return cls(store_of(common) / str(number))
            except BlockingIOError:
                continue
        raise AssertionError

    def load(self) -> Record | None:
        try:
            return Record(**json.loads((self.path / "record.json").read_bytes()))
        except (FileNotFoundError, ValueError, TypeError):
            return None

    def save(self, record: Record) -> None:
        fields = {name: getattr(record, name) for name in record.__slots__}
        write_atomically(self.path / "record.json", json.dumps(fields).encode(), sync=False)

    def forget(self) -> None:
        (self.path / "record.json").unlink(missing_ok=True)

    @property
    def is_unfinished(self) -> bool:
        return self._note.is_symlink()

    def begin(self, common: Path) -> None:
        if not self.is_unfinished:
            self._note.symlink_to(common)

    def finish(self) -> None:
        self._note.unlink(missing_ok=True)

    def close(self) -> None:
        os.close(self._descriptor)
